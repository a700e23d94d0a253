#pragma once

#include <optional>

#include "event-feed.h"
#include "round.h"
#include "transcript.h"

namespace load {

// A round in which every subscriber is owed every event.
class BroadcastRound : public Round {
 public:
  BroadcastRound(const Plan& plan, const EventFeed& feed, Shape shape);

  size_t acceptKnown(uint32_t subscriber, std::string_view bytes) override;
  void accept(uint32_t subscriber, const Message& event, std::string_view bytes) override;
  Total total() const override;

 private:
  struct Progress {
    size_t position = 0;               // In the transcript, until the subscriber's events differ from it.
    std::optional<SequenceCheck> own;  // From then on.
  };

  const Tally& tallyOf(const Progress& progress) const;
  void noteProgress(uint32_t subscriber);

  const EventFeed& feed_;
  Transcript transcript_;
  std::vector<Progress> subscribers_;
  uint64_t stale_ = 0;  // Events of earlier rounds, which all subscribers already have.
};

}  // namespace load
