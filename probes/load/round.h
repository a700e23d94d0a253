#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "clock.h"
#include "histogram.h"
#include "plan.h"
#include "transcript.h"

namespace load {

// The accounts of one round, in which every subscriber is owed every event: who has what, and how late it came.
class Round {
 public:
  struct Shape {
    uint32_t firstSerial = 0;
    uint32_t events = 0;
    Nanos interval = 0;  // Between events; 0 sends them all at once.
  };

  Round(const Plan& plan, Shape shape);

  void begin(Nanos time) { began_ = lastArrival_ = time; }
  // When event `number` should be sent. Latency counts from then, so a publisher that is held up hides nothing.
  Nanos dueAt(uint32_t number) const { return began_ + number * shape_.interval; }

  // Notes a read from a subscriber's socket. The events that follow arrived at `time`.
  void noteRead(size_t bytes, Nanos time);
  // Accepts the events at the front of `bytes` that need no parsing, and returns their size.
  size_t acceptKnown(uint32_t subscriber, std::string_view bytes);
  void accept(uint32_t subscriber, std::string_view bytes, uint32_t serial);
  // For a subscriber that has every event, or whose connection has closed.
  void stopAwaiting(uint32_t subscriber);

  bool isComplete() const { return waiting_ == 0; }
  Nanos elapsed() const { return lastArrival_ - began_; }
  uint64_t bytesRead() const { return bytesRead_; }
  const Histogram& latency() const { return latency_; }
  Tally total() const;

 private:
  struct Progress {
    size_t position = 0;               // In the transcript, until the subscriber's events differ from it.
    std::optional<SequenceCheck> own;  // From then on.
    bool awaited = true;
  };

  const Tally& tallyOf(const Progress& progress) const;
  void noteProgress(uint32_t subscriber);

  Shape shape_;
  Transcript transcript_;
  std::vector<Progress> subscribers_;
  size_t waiting_;
  uint64_t stale_ = 0;  // Events of earlier rounds, which all subscribers already have.
  uint64_t bytesRead_ = 0;
  Nanos began_ = 0;
  Nanos readAt_ = 0;
  Nanos lastArrival_ = 0;
  Histogram latency_;
};

}  // namespace load
