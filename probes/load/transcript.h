#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "sequence-check.h"

namespace load {

// A round's events, byte for byte, as the subscriber furthest ahead received them. Each is parsed and checked once;
// a subscriber that receives the same bytes has the same tally, which a memcmp proves. That is what lets the generator
// check every delivery and still keep up with the floor.
class Transcript {
 public:
  Transcript(uint32_t events, uint32_t publishers, size_t expectedBytes)
      : blank_(events, publishers), check_(blank_), ends_{0}, tallies_(1) {
    // Touched now, so that page faults are not part of the round.
    bytes_.assign(expectedBytes, 0).clear();
    ends_.reserve(events + 1);
    tallies_.reserve(events + 1);
    numbers_.reserve(events);
  }

  size_t size() const { return numbers_.size(); }
  uint32_t number(size_t position) const { return numbers_[position]; }
  size_t bytesBetween(size_t from, size_t to) const { return ends_[to] - ends_[from]; }

  // The tally of a subscriber that has received the events before `position`.
  const Tally& tallyAt(size_t position) const { return tallies_[position]; }

  void append(std::string_view bytes, uint32_t number) {
    bytes_.append(bytes);
    ends_.push_back(bytes_.size());
    numbers_.push_back(number);
    check_.see(number);
    tallies_.push_back(check_.tally());
  }

  // The position after the last whole event, from `position` on, that `received` repeats.
  size_t match(size_t position, std::string_view received) const {
    const auto expected = std::string_view(bytes_).substr(ends_[position], received.size());
    size_t same = expected.size();
    if (!received.starts_with(expected)) same = std::ranges::mismatch(expected, received).in1 - expected.begin();
    const auto from = ends_.begin() + static_cast<ptrdiff_t>(position);
    return std::upper_bound(from, ends_.end(), *from + same) - ends_.begin() - 1;
  }

  // A check of its own, for a subscriber whose events differ from `position` on.
  SequenceCheck branchAt(size_t position) const {
    SequenceCheck check = blank_;
    for (size_t earlier = 0; earlier < position; earlier++) check.see(numbers_[earlier]);
    return check;
  }

 private:
  SequenceCheck blank_;
  SequenceCheck check_;
  std::string bytes_;
  std::vector<size_t> ends_;    // By position: how many bytes come before it.
  std::vector<Tally> tallies_;  // By position.
  std::vector<uint32_t> numbers_;
};

}  // namespace load
