#include "broadcast-round.h"

#include <stdexcept>

#include "room-round.h"

namespace load {
namespace {

constexpr size_t kEnvelopeBytes = 48;  // About the most that a dialect puts around a payload.

}  // namespace

std::unique_ptr<Round> EventFeed::openRound(Round::Shape shape) {
  if (plan_.hasRooms()) return std::make_unique<RoomRound>(plan_, *this, shape);
  return std::make_unique<BroadcastRound>(plan_, *this, shape);
}

BroadcastRound::BroadcastRound(const Plan& plan, const EventFeed& feed, Shape shape)
    : Round(shape, plan.subscribers),
      feed_(feed),
      transcript_(shape.events, plan.publishers, shape.events * (plan.payloadBytes + kEnvelopeBytes)),
      subscribers_(plan.subscribers) {}

size_t BroadcastRound::acceptKnown(uint32_t subscriber, std::string_view bytes) {
  Progress& progress = subscribers_[subscriber];
  const size_t from = progress.position;
  if (progress.own || from == transcript_.size()) return 0;
  const size_t to = transcript_.match(from, bytes);
  if (to == from) return 0;

  if (shape().interval == 0) {
    noteArrival(0, to - from);
  } else {
    for (size_t position = from; position < to; position++) noteArrival(transcript_.number(position), 1);
  }
  progress.position = to;
  noteProgress(subscriber);
  return transcript_.bytesBetween(from, to);
}

void BroadcastRound::accept(uint32_t subscriber, const Message& event, std::string_view bytes) {
  const uint32_t serial = feed_.identify(event);
  if (serial < shape().firstSerial) {
    stale_++;
    return;
  }
  const uint32_t number = serial - shape().firstSerial;
  if (number >= shape().events) throw std::runtime_error("an event arrived that was never sent");

  Progress& progress = subscribers_[subscriber];
  if (!progress.own && progress.position == transcript_.size()) {
    transcript_.append(bytes, number);
    progress.position++;
  } else {
    if (!progress.own) progress.own = transcript_.branchAt(progress.position);
    progress.own->see(number);
  }
  noteArrival(number, 1);
  noteProgress(subscriber);
}

Round::Total BroadcastRound::total() const {
  Tally sum{.doubled = stale_};
  for (const Progress& progress : subscribers_) sum += tallyOf(progress);
  return {.owed = shape().events * subscribers_.size(), .tally = sum};
}

const Tally& BroadcastRound::tallyOf(const Progress& progress) const {
  return progress.own ? progress.own->tally() : transcript_.tallyAt(progress.position);
}

void BroadcastRound::noteProgress(uint32_t subscriber) {
  if (tallyOf(subscribers_[subscriber]).distinct == shape().events) stopAwaiting(subscriber);
}

}  // namespace load
