#include "flush-scheduler.h"

#include <utility>

namespace millrace {
namespace {

// At a few microseconds a write, each of these is a fraction of a millisecond.
constexpr size_t kEarlyWritesPerWindow = 64;
constexpr size_t kSliceWrites = 64;
constexpr size_t kSliceBytes = size_t{2} * 1024 * 1024;

// A little output may go early to this many, but only after a turn that brought nothing more to join it.
constexpr size_t kLullWritesPerWindow = 2 * kEarlyWritesPerWindow;
constexpr size_t kLullArenaBytes = size_t{16} * 1024;

// Beyond this much, waiting makes no write cheaper.
constexpr size_t kRipeArenaBytes = size_t{256} * 1024;
constexpr size_t kFullArenaBytes = size_t{2} * 1024 * 1024;
constexpr size_t kOverfullArenaBytes = 2 * kFullArenaBytes;

// Timers count whole milliseconds, so a deadline this close is taken as reached.
constexpr uint64_t kToleranceNs = 200'000;

}  // namespace

std::optional<uint64_t> FlushScheduler::run(uint64_t nowNs) {
  if (waiting_.size() > leftInPass_ && !deadlineNs_) deadlineNs_ = nowNs + windowNs_;
  if (arena_.size() >= kFullArenaBytes && !isCatchingUp_) {
    isCatchingUp_ = true;
    beginPass();
  }
  const bool isLull = std::exchange(endAtLastRun_, arena_.end()) == arena_.end();
  if (leftInPass_ == 0 && isDue(nowNs, isLull)) beginPass();
  writeSlice();

  if (leftInPass_ > 0) return 0;
  if (!deadlineNs_) return std::nullopt;
  if (!isLull && mayGoInLull()) return 0;
  return *deadlineNs_ > nowNs + kToleranceNs ? *deadlineNs_ - nowNs - kToleranceNs : 0;
}

bool FlushScheduler::isDue(uint64_t nowNs, bool isLull) {
  if (!deadlineNs_) return false;
  if (nowNs + kToleranceNs >= *deadlineNs_ || arena_.size() >= kRipeArenaBytes) return true;

  if (nowNs - earlySinceNs_ >= windowNs_) {
    earlySinceNs_ = nowNs;
    earlyWrites_ = 0;
  }
  if (earlyWrites_ + waiting_.size() > kEarlyWritesPerWindow && !(isLull && mayGoInLull())) return false;
  earlyWrites_ += waiting_.size();
  return true;
}

bool FlushScheduler::mayGoInLull() const {
  return earlyWrites_ + waiting_.size() <= kLullWritesPerWindow && arena_.size() <= kLullArenaBytes;
}

bool FlushScheduler::isOverfull() const { return arena_.size() >= kOverfullArenaBytes; }

void FlushScheduler::beginPass() {
  leftInPass_ = waiting_.size();
  deadlineNs_.reset();
}

size_t FlushScheduler::writeSlice() {
  size_t bytes = 0;
  size_t hostedBytes = 0;
  for (size_t writes = 0; leftInPass_ > 0 && writes < kSliceWrites && bytes < kSliceBytes; writes++) {
    if (Connection* connection = connections_.find(waiting_.front().connection)) {
      connection->awaitsFlush = false;
      const size_t flushed = connection->flush();
      bytes += flushed;
      if (flushed >= Backlog::kBlockBytes && connection->transport().isHosted()) hostedBytes += flushed;
    }
    waiting_.pop_front();
    leftInPass_--;
  }
  if (leftInPass_ > 0) return hostedBytes;
  isCatchingUp_ = false;
  arena_.discardBefore(waiting_.empty() ? arena_.end() : waiting_.front().position);
  return hostedBytes;
}

}  // namespace millrace
