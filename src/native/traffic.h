#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

namespace millrace {

/// Running totals since the core started. Mirrored in core/addon.ts.
struct Traffic {
  /// Batches are counted by size: up to 64 bytes, up to four times that, and so on. The last class has no upper bound.
  static constexpr size_t kBatchClasses = 9;

  uint64_t bytesIn = 0;
  uint64_t messagesIn = 0;
  /// Of all batches, as they go on the wire.
  uint64_t bytesOut = 0;
  std::array<uint64_t, kBatchClasses> batches{};

  void countBatch(size_t bytes) {
    bytesOut += bytes;
    const size_t doublings = std::bit_width((bytes - 1) / 64);
    batches[std::min((doublings + 1) / 2, kBatchClasses - 1)]++;
  }
};

}  // namespace millrace
