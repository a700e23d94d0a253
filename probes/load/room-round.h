#pragma once

#include <stdexcept>

#include "event-feed.h"
#include "round.h"

namespace load {

// A round in which each subscriber is owed the events of one topic, its room, in the order of their serial numbers.
class RoomRound : public Round {
 public:
  RoomRound(const Plan& plan, const EventFeed& feed, Shape shape)
      : Round(shape, plan.subscribers), feed_(feed), rooms_(plan.topics) {
    for (uint32_t subscriber = 0; subscriber < plan.subscribers; subscriber++) {
      checks_.emplace_back(owedTo(subscriber), 1);
      if (owedTo(subscriber) == 0) stopAwaiting(subscriber);
    }
  }

  void accept(uint32_t subscriber, const Message& event, std::string_view /*bytes*/) override {
    const uint32_t serial = feed_.identify(event);
    if (serial % rooms_ != subscriber % rooms_) throw std::runtime_error("an event arrived in another room");
    if (serial < shape().firstSerial) {
      stale_++;
      return;
    }
    const uint32_t number = serial - shape().firstSerial;
    if (number >= shape().events) throw std::runtime_error("an event arrived that was never sent");
    checks_[subscriber].see(number / rooms_);
    noteArrival(number, 1);
    if (checks_[subscriber].tally().distinct == owedTo(subscriber)) stopAwaiting(subscriber);
  }

  Total total() const override {
    Total sum{.tally = {.doubled = stale_}};
    for (uint32_t subscriber = 0; subscriber < checks_.size(); subscriber++) {
      sum.owed += owedTo(subscriber);
      sum.tally += checks_[subscriber].tally();
    }
    return sum;
  }

 private:
  // The round's events go to the rooms in turn, so the rooms that come first may get one more than the others.
  uint32_t owedTo(uint32_t subscriber) const {
    const uint32_t turn = (subscriber + rooms_ - shape().firstSerial % rooms_) % rooms_;
    return shape().events / rooms_ + (turn < shape().events % rooms_ ? 1 : 0);
  }

  const EventFeed& feed_;
  uint32_t rooms_;
  std::vector<SequenceCheck> checks_;  // By subscriber.
  uint64_t stale_ = 0;                 // Events of earlier rounds, which their rooms already have.
};

}  // namespace load
