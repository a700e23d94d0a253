#pragma once

#include <algorithm>
#include <stdexcept>

#include "record-feed.h"
#include "round.h"

namespace load {

// A round in which each subscriber is owed every version of the records that it holds, in order.
class SparseRound : public Round {
 public:
  SparseRound(RecordFeed& feed, uint32_t subscribers, Shape shape)
      : Round(shape, subscribers), feed_(feed), owed_(subscribers) {
    for (uint32_t number = 0; number < shape.events; number++) {
      for (const auto& holder : feed.holdersOf(shape.firstSerial + number)) owed_[holder.subscriber]++;
    }
    for (uint32_t subscriber = 0; subscriber < subscribers; subscriber++) {
      total_.owed += owed_[subscriber];
      if (owed_[subscriber] == 0) stopAwaiting(subscriber);
    }
  }

  void accept(uint32_t subscriber, const Message& update, std::string_view /*bytes*/) override {
    const uint32_t serial = feed_.identify(update);
    auto& holders = feed_.holdersOf(serial);
    const auto holder = std::ranges::find(holders, subscriber, &RecordFeed::Holder::subscriber);
    if (holder == holders.end() || serial >= shape().firstSerial + shape().events) {
      throw std::runtime_error("an update arrived that was never sent to that subscriber");
    }
    if (update.version <= holder->version) {
      (update.version == holder->version ? total_.tally.doubled : total_.tally.reordered)++;
      return;
    }
    holder->version = update.version;
    total_.tally.distinct++;
    total_.valueBytes += feed_.valueBytes();
    total_.savedBytes += feed_.valueBytes() - update.payload.size();
    noteArrival(serial - shape().firstSerial, 1);
    if (--owed_[subscriber] == 0) stopAwaiting(subscriber);
  }

  Total total() const override { return total_; }

 private:
  RecordFeed& feed_;
  std::vector<uint32_t> owed_;  // By subscriber: the updates still to come.
  Total total_;
};

}  // namespace load
