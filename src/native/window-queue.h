#pragma once

#include <deque>
#include <memory>

#include "arena.h"
#include "skipped-names.h"

namespace millrace {

/// The size of the first messages of a run: those that start within `bytes`.
inline size_t sizeStartingWithin(Bytes messages, size_t bytes) {
  if (bytes >= messages.size()) return messages.size();
  size_t size = 0;
  while (size < bytes) size += LengthPrefix::of(messages.subspan(size)).messageBytes();
  return size;
}

/// The output of a connection whose window is full, in order. Unlike a backlog, it can still be conflated. Connections
/// that wait with the same messages share their bytes.
class WindowQueue {
 public:
  explicit WindowQueue(Budget& budget) : charge_(budget) {}

  [[nodiscard]] bool isEmpty() const { return runs_.empty(); }
  [[nodiscard]] size_t heldBytes() const { return messageBytes_ + charge_.bytes(); }

  /// Adds a range, less its first `sentBytes`. Like `Outbox::add`, it returns false for the one that was just added.
  bool add(Arena& arena, Range range, RunKind kind, size_t sentBytes = 0) {
    if (range.end == lastEnd_) return false;
    lastEnd_ = range.end;
    runs_.push_back({arena.share({}, range), sentBytes, kind});
    messageBytes_ += range.size();
    charge_.set(runs_.size() * kRunBytes);
    return true;
  }

  /// Moves messages to `output`, up to the first conflatable one that would start past `creditBytes` of them. Returns
  /// the size of the conflatable ones that it moved.
  size_t release(size_t creditBytes, Buffer& output) {
    size_t spent = 0;
    for (; !runs_.empty(); pop()) {
      Run& run = runs_.front();
      const Bytes rest = run.rest();
      const size_t credit = creditBytes - std::min(spent, creditBytes);
      const bool isConflatable = run.kind == RunKind::Conflatable;
      const size_t size = isConflatable ? sizeStartingWithin(rest, credit) : rest.size();
      append(output, rest.first(size));
      run.sentBytes += size;
      if (isConflatable) spent += size;
      if (size < rest.size()) break;
    }
    return spent;
  }

  /// Empties the queue: the names of conflatable messages go to `skipped`, and all other messages to `output`.
  void conflate(SkippedNames& skipped, Buffer& output) {
    for (; !runs_.empty(); pop()) {
      if (runs_.front().kind == RunKind::Conflatable) {
        skipped.note(runs_.front().rest());
      } else if (skipped.passes(runs_.front().kind)) {
        append(output, runs_.front().rest());
      }
    }
  }

 private:
  /// The memory of a run and its block, beyond the messages.
  static constexpr size_t kRunBytes = 64;

  struct Run {
    std::shared_ptr<Block> block;
    size_t sentBytes;
    RunKind kind;

    [[nodiscard]] Bytes rest() const { return block->bytes().subspan(sentBytes); }
  };

  void pop() {
    messageBytes_ -= runs_.front().block->bytes().size();
    runs_.pop_front();
    charge_.set(runs_.size() * kRunBytes);
  }

  std::deque<Run> runs_;
  size_t messageBytes_ = 0;
  uint64_t lastEnd_ = 0;
  Charge charge_;
};

}  // namespace millrace
