#pragma once

#include <cstdint>
#include <vector>

namespace load {

struct Tally {
  uint64_t distinct = 0;
  uint64_t doubled = 0;
  uint64_t reordered = 0;

  void operator+=(const Tally& other) {
    distinct += other.distinct;
    doubled += other.doubled;
    reordered += other.reordered;
  }
};

// Checks one subscriber's view of a round. Events are numbered from 0 and publishers take them in turn, so the event
// that a publisher sends after `n` is `n + publishers`. No order is promised between publishers.
class SequenceCheck {
 public:
  SequenceCheck(uint32_t events, uint32_t publishers) : seen_(events + publishers), publishers_(publishers) {}

  void see(uint32_t number) {
    if (seen_[number]) {
      tally_.doubled++;
      return;
    }
    seen_[number] = true;
    tally_.distinct++;
    if (seen_[number + publishers_]) tally_.reordered++;
  }

  const Tally& tally() const { return tally_; }

 private:
  std::vector<bool> seen_;
  uint32_t publishers_;
  Tally tally_;
};

}  // namespace load
