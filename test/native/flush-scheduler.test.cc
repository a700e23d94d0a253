#include "check.h"
#include "fixture.h"
#include "pieces.h"

namespace millrace {
namespace {

constexpr uint64_t kMs = 1'000'000;

/// A fixture whose connections are all in one audience.
struct Crowd {
  Fixture fixture;
  std::vector<Connection*> members;

  explicit Crowd(uint32_t size) {
    for (uint32_t seat = 0; seat < size; seat++) {
      members.push_back(&fixture.open());
      fixture.fanOut.join(seat, 0, members.back()->handle());
    }
  }

  void publish(const Buffer& message) {
    const uint32_t audience = 0;
    fixture.fanOut.publish({{&audience, 1}}, message);
    fixture.fanOut.endRun();
  }

  std::shared_ptr<Block> collectBlock(size_t member) { return Fixture::streamOf(*members[member]).collect(); }

  Buffer collect(size_t member) {
    const std::shared_ptr<Block> block = collectBlock(member);
    return block ? Buffer(block->bytes().begin(), block->bytes().end()) : Buffer();
  }
};

const Test quiet("writes at once on a quiet node, and then asks for no wake-up", [] {
  Crowd crowd(10);
  crowd.publish(hex("01"));
  check(!crowd.fixture.scheduler.run(10 * kMs) && crowd.collect(9) == hex("01") && crowd.fixture.arena.size() == 0);
});

const Test lull("writes to a few more after a turn that adds nothing, but only once in a window", [] {
  Crowd crowd(100);
  for (const char* message : {"01", "02"}) {
    crowd.publish(hex(message));
    check(crowd.fixture.scheduler.run(10 * kMs) == 0 && crowd.collect(0).empty());
  }
  check(crowd.fixture.scheduler.run(10 * kMs) == 0 && crowd.collect(0) == hex("01 02"));
  check(!crowd.fixture.scheduler.run(10 * kMs) && crowd.collect(99) == hex("01 02"));
  crowd.publish(hex("03"));
  check(crowd.fixture.scheduler.run(10 * kMs) > 0 && crowd.fixture.scheduler.run(10 * kMs) > 0 &&
        crowd.collect(0).empty());
});

const Test window("waits out the window for a crowd, and lets late messages join those not yet written", [] {
  Crowd crowd(130);
  crowd.publish(hex("01"));
  check(crowd.fixture.scheduler.run(10 * kMs) > 0 && crowd.collect(0).empty());
  check(crowd.fixture.scheduler.run(11 * kMs) == 0 && crowd.collect(0) == hex("01") && crowd.collect(99).empty());
  crowd.publish(hex("02"));
  crowd.fixture.scheduler.run(11 * kMs);
  crowd.fixture.scheduler.run(11 * kMs);
  check(crowd.collect(99) == hex("01 02") && crowd.fixture.arena.size() == 1);
  check(!crowd.fixture.scheduler.run(12 * kMs) && crowd.collect(0) == hex("02") && crowd.fixture.arena.size() == 0);
});

const Test catchingUp("holds back reads while a full arena is written, a slice at a time and from one copy", [] {
  Crowd crowd(100);
  const Buffer large(size_t{2} * 1024 * 1024, 7);
  crowd.publish(large);
  check(!crowd.fixture.scheduler.isOverfull());
  // One such frame is all that a slice may take.
  for (size_t turn = 1; turn < crowd.members.size(); turn++) {
    check(crowd.fixture.scheduler.run(10 * kMs) == 0 && crowd.fixture.scheduler.isCatchingUp());
  }
  check(!crowd.fixture.scheduler.run(10 * kMs) && !crowd.fixture.scheduler.isCatchingUp());
  check(crowd.fixture.budget.usedBytes == large.size() && crowd.collect(99) == large);
});

const Test hostedSharing("gives hosted connections one copy of a large batch, and what follows only to its own", [] {
  Crowd crowd(3);
  Buffer large(Backlog::kBlockBytes, 7);
  crowd.publish(large);
  crowd.fixture.scheduler.run(10 * kMs);
  check(crowd.fixture.budget.usedBytes == large.size());
  crowd.fixture.fanOut.send(*crowd.members[1], hex("01"));
  crowd.fixture.scheduler.run(20 * kMs);
  check(crowd.collectBlock(0)->bytes().size() == large.size() && crowd.collect(2) == large);
  large.push_back(1);
  check(crowd.collect(1) == large && crowd.fixture.budget.usedBytes == 2 * large.size() - 1);
  // Each copy counts until its streams come back for more.
  for (size_t member = 0; member < 3; member++) check(!crowd.collectBlock(member));
  check(crowd.fixture.budget.usedBytes == 0);
});

const Test gone("passes over a connection that closed while it waited", [] {
  Crowd crowd(2);
  crowd.publish(hex("01"));
  crowd.fixture.connections.remove(crowd.members[0]->handle());
  crowd.publish(hex("02"));
  check(!crowd.fixture.scheduler.run(10 * kMs) && crowd.collect(1) == hex("01 02"));
});

const Test emptySend("loses nothing to a send of no bytes", [] {
  Crowd crowd(2);
  crowd.publish(hex("01"));
  crowd.fixture.fanOut.send(*crowd.members[1], hex("02"));
  crowd.fixture.fanOut.send(*crowd.members[0], {});
  check(!crowd.fixture.scheduler.run(10 * kMs) && crowd.collect(0) == hex("01"));
});

}  // namespace
}  // namespace millrace
