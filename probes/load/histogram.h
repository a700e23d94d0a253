#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "clock.h"

namespace load {

// Durations, in buckets under 1% wide. A percentile is its bucket's upper edge, so it never flatters.
class Histogram {
 public:
  void add(Nanos duration, uint64_t count) {
    const auto value = static_cast<uint64_t>(std::max<Nanos>(duration, 0));
    const auto shift = static_cast<unsigned>(std::bit_width(value >> kBits));
    buckets_[(shift << kBits) + (value >> shift)] += count;
    total_ += count;
  }

  Nanos percentile(double percent) const {
    const double wanted = static_cast<double>(total_) * percent / 100;
    uint64_t below = 0;
    for (size_t index = 0; index < buckets_.size(); index++) {
      below += buckets_[index];
      if (static_cast<double>(below) >= wanted) {
        return static_cast<Nanos>((index % (1U << kBits) + 1) << (index >> kBits));
      }
    }
    return 0;
  }

 private:
  static constexpr unsigned kBits = 8;  // The leading bits of a duration that are kept.

  std::array<uint64_t, (64 - kBits) << kBits> buckets_{};
  uint64_t total_ = 0;
};

}  // namespace load
