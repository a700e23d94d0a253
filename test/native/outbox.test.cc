#include "outbox.h"

#include "check.h"
#include "pieces.h"

namespace millrace {
namespace {

/// Takes `room` bytes, and then nothing until it is given more.
struct ShortSink final : Sink {
  size_t room = 0;
  size_t writes = 0;
  Buffer taken;

  size_t write(Bytes head, Bytes body) override {
    const size_t before = taken.size();
    append(taken, take(head, room));
    append(taken, take(body, room - (taken.size() - before)));
    room -= taken.size() - before;
    writes++;
    return taken.size() - before;
  }

  void drain(Outbox& outbox, size_t bytesPerWrite) {
    while (outbox.backlogBytes() > 0) {
      room = bytesPerWrite;
      outbox.drain(*this);
    }
  }
};

Buffer pattern(size_t size) {
  Buffer bytes(size);
  for (size_t at = 0; at < size; at++) bytes[at] = (size + at) % 251;
  return bytes;
}

/// Two flushes around a pong, with a sink that takes `writeBytes` at a time. The arena forgets each at once.
void checkShortWrites(const Buffer& first, const Buffer& firstHeader, size_t writeBytes) {
  Budget budget;
  Arena arena(budget);
  Outbox outbox(true, budget);
  ShortSink sink;
  sink.room = writeBytes;

  outbox.add(arena.add(first));
  outbox.flush(arena, sink);
  arena.discardBefore(arena.end());
  outbox.add(arena.add(hex("01")));
  outbox.addFrame(arena, Opcode::Pong, hex("02"));
  outbox.add(arena.add(hex("03")));
  arena.add(hex("ff"));
  outbox.add(arena.add(hex("04")));
  outbox.flush(arena, sink);
  arena.discardBefore(arena.end());

  const Buffer expected = join({firstHeader, first, hex("82 01 01 8a 01 02 82 02 03 04")});
  check(sink.taken.size() + outbox.backlogBytes() == expected.size() && outbox.heldBytes() == budget.usedBytes);
  sink.drain(outbox, writeBytes);
  check(sink.taken == expected && budget.usedBytes == 0);
}

const Test shortWrites("sends the same bytes whatever each write takes", [] {
  for (size_t size = 1; size <= 320; size++) checkShortWrites(pattern(300), hex("82 7e 01 2c"), size);
});

const Test shortWritesOfLarge("does so too for a frame that is written straight from the arena", [] {
  const Buffer large = pattern(0x10000);
  const Buffer header = hex("82 7f 00 00 00 00 00 01 00 00");
  for (size_t size = 1; size <= 24; size++) {
    checkShortWrites(large, header, size);
    checkShortWrites(large, header, large.size() + size);
  }
});

const Test oneWrite("sends a batch in one write, with a range that is added twice in it once", [] {
  Budget budget;
  Arena arena(budget);
  Outbox outbox(false, budget);
  for (const char* message : {"01", "02", "03"}) {
    const Range range = arena.add(hex(message));
    outbox.add(range);
    outbox.add(range);
    if (message[1] == '2') arena.add(hex("ff"));
  }
  ShortSink sink;
  sink.room = 100;
  check(outbox.flush(arena, sink) == 3 && sink.writes == 1 && sink.taken == hex("01 02 03"));
  check(outbox.flush(arena, sink) == 0 && sink.writes == 1);
});

const Test sharing("keeps one copy of a large frame for all that fall behind on it", [] {
  Budget budget;
  Arena arena(budget);
  const Buffer large = pattern(Backlog::kBlockBytes);
  const Range range = arena.add(large);
  Outbox ahead(true, budget);
  Outbox behind(true, budget);
  Outbox bare(false, budget);
  ShortSink aheadSink;
  ShortSink behindSink;
  ShortSink bareSink;
  aheadSink.room = 1000;
  for (Outbox* outbox : {&ahead, &behind, &bare}) outbox->add(range);
  ahead.flush(arena, aheadSink);
  behind.flush(arena, behindSink);
  check(budget.usedBytes == 4 + large.size());
  bare.flush(arena, bareSink);
  arena.discardBefore(arena.end());

  ahead.addFrame(arena, Opcode::Close, {});
  aheadSink.drain(ahead, 5000);
  behindSink.drain(behind, 5000);
  bareSink.drain(bare, 5000);
  check(behindSink.taken == join({hex("82 7e 80 00"), large}) && bareSink.taken == large);
  check(aheadSink.taken == join({behindSink.taken, hex("88 00")}) && budget.usedBytes == 0);
});

const Test dropping("never cuts a frame when it drops what is unsent", [] {
  const Buffer payload = pattern(Backlog::kBlockBytes);
  const Buffer frame = join({hex("82 7e 80 00"), payload});
  for (const size_t written : {size_t{0}, size_t{1}, frame.size() - 1, frame.size(), frame.size() + 1}) {
    Budget budget;
    Arena arena(budget);
    Outbox outbox(true, budget);
    for (int count = 0; count < 3; count++) outbox.addFrame(arena, Opcode::Binary, payload);
    outbox.add(arena.add(hex("01")));
    ShortSink sink;
    sink.room = written;
    outbox.drain(sink);
    outbox.dropUnstarted();
    outbox.addFrame(arena, Opcode::Close, {});
    sink.drain(outbox, 5000);

    Buffer expected;
    while (expected.size() < written) append(expected, frame);
    check(sink.taken == join({expected, hex("88 00")}) && budget.usedBytes == 0);
  }
});

const Test positions("keeps later ranges in place when the arena forgets a huge message", [] {
  Budget budget;
  Arena arena(budget);
  arena.add(Buffer(size_t{9} * 1024 * 1024));
  const Range kept = arena.add(hex("01 02"));
  arena.discardBefore(kept.begin);
  check(arena.size() == 2 && copyOf(arena[kept]) == hex("01 02"));
});

}  // namespace
}  // namespace millrace
