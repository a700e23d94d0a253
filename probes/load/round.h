#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "clock.h"
#include "dialect.h"
#include "histogram.h"
#include "sequence-check.h"

namespace load {

// The accounts of one round: who has what, and how late it came.
class Round {
 public:
  struct Shape {
    uint32_t firstSerial = 0;
    uint32_t events = 0;
    Nanos interval = 0;  // Between events; 0 sends them all at once.
  };

  struct Total {
    uint64_t owed = 0;
    Tally tally{};
    uint64_t valueBytes = 0;  // Of the records delivered, had each gone whole.
    uint64_t savedBytes = 0;  // What deltas spared of that.
  };

  Round(Shape shape, uint32_t subscribers) : shape_(shape), awaited_(subscribers, true), waiting_(subscribers) {}
  virtual ~Round() = default;

  void begin(Nanos time) { began_ = lastArrival_ = time; }
  // When event `number` should be sent. Latency counts from then, so a publisher that is held up hides nothing.
  Nanos dueAt(uint32_t number) const { return began_ + number * shape_.interval; }

  // Notes a read from a subscriber's socket. The events that follow arrived at `time`.
  void noteRead(size_t bytes, Nanos time) {
    bytesRead_ += bytes;
    readAt_ = time;
  }

  // Accepts the events at the front of `bytes` that need no parsing, and returns their size.
  virtual size_t acceptKnown(uint32_t /*subscriber*/, std::string_view /*bytes*/) { return 0; }
  // Throws unless `event`, parsed from `bytes`, is one that was sent.
  virtual void accept(uint32_t subscriber, const Message& event, std::string_view bytes) = 0;
  virtual Total total() const = 0;

  // For a subscriber that has all it is owed, or whose connection has closed.
  void stopAwaiting(uint32_t subscriber) {
    if (awaited_[subscriber]) waiting_--;
    awaited_[subscriber] = false;
  }

  bool isComplete() const { return waiting_ == 0; }
  Nanos elapsed() const { return lastArrival_ - began_; }
  uint64_t bytesRead() const { return bytesRead_; }
  const Histogram& latency() const { return latency_; }

 protected:
  const Shape& shape() const { return shape_; }

  // The last read brought `count` events that were due with event `number`.
  void noteArrival(uint32_t number, uint64_t count) {
    latency_.add(readAt_ - dueAt(number), count);
    lastArrival_ = readAt_;
  }

 private:
  Shape shape_;
  std::vector<bool> awaited_;
  size_t waiting_;
  uint64_t bytesRead_ = 0;
  Nanos began_ = 0;
  Nanos readAt_ = 0;
  Nanos lastArrival_ = 0;
  Histogram latency_;
};

}  // namespace load
