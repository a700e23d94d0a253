#pragma once

// The two halves of permessage-deflate (RFC 7692) without context takeover. Since no message depends on another, one
// stream of each kind serves all connections, and a frame compressed for one can go to any other.

#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "arena.h"
#include "fault.h"
#include "frame.h"
#include "zlib-streams.h"

namespace millrace {

class Deflater {
 public:
  /// Payloads smaller than `thresholdBytes` are not worth compressing.
  Deflater(size_t thresholdBytes, Budget& budget) : thresholdBytes_(thresholdBytes), budget_(budget) {}

  [[nodiscard]] bool isWorthTrying(size_t payloadBytes) const { return payloadBytes >= thresholdBytes_; }

  /// One whole frame, which is compressed unless that would make it larger. `windowBits` is from 9 to 15.
  [[nodiscard]] std::shared_ptr<Block> frame(Opcode opcode, Bytes payload, uint8_t windowBits);

  /// The same for a batch. All callers with the same ranges get the same frame, until `forgetBatches`.
  [[nodiscard]] std::shared_ptr<Block> batchFrame(Arena& arena, std::span<const Range> ranges, uint8_t windowBits);
  void forgetBatches();

 private:
  struct Batch {
    std::vector<Range> ranges;
    uint8_t windowBits = 0;
    std::shared_ptr<Block> frame;
  };

  size_t thresholdBytes_;
  Budget& budget_;
  ZlibStreams zlib_;
  /// By a hash of the ranges. Of two that collide, the later replaces the earlier.
  std::unordered_map<uint64_t, Batch> batches_;
  size_t batchesBytes_ = 0;
};

class Inflater {
 public:
  /// Replaces `message`, a whole compressed one, with what it holds. Stops as soon as that passes `limit` bytes.
  [[nodiscard]] Fault inflate(Buffer& message, size_t limit);

 private:
  ZlibStreams zlib_;
};

}  // namespace millrace
