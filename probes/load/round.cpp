#include "round.h"

#include <stdexcept>

namespace load {
namespace {

constexpr size_t kEnvelopeBytes = 48;  // About the most that a dialect puts around a payload.

}  // namespace

Round::Round(const Plan& plan, Shape shape)
    : shape_(shape),
      transcript_(shape.events, plan.publishers, shape.events * (plan.payloadBytes + kEnvelopeBytes)),
      subscribers_(plan.subscribers),
      waiting_(plan.subscribers) {}

void Round::noteRead(size_t bytes, Nanos time) {
  bytesRead_ += bytes;
  readAt_ = time;
}

size_t Round::acceptKnown(uint32_t subscriber, std::string_view bytes) {
  Progress& progress = subscribers_[subscriber];
  const size_t from = progress.position;
  if (progress.own || from == transcript_.size()) return 0;
  const size_t to = transcript_.match(from, bytes);
  if (to == from) return 0;

  if (shape_.interval == 0) {
    latency_.add(readAt_ - began_, to - from);
  } else {
    for (size_t position = from; position < to; position++) {
      latency_.add(readAt_ - dueAt(transcript_.number(position)), 1);
    }
  }
  progress.position = to;
  noteProgress(subscriber);
  return transcript_.bytesBetween(from, to);
}

void Round::accept(uint32_t subscriber, std::string_view bytes, uint32_t serial) {
  if (serial < shape_.firstSerial) {
    stale_++;
    return;
  }
  const uint32_t number = serial - shape_.firstSerial;
  if (number >= shape_.events) throw std::runtime_error("an event arrived that was never sent");

  Progress& progress = subscribers_[subscriber];
  if (!progress.own && progress.position == transcript_.size()) {
    transcript_.append(bytes, number);
    progress.position++;
  } else {
    if (!progress.own) progress.own = transcript_.branchAt(progress.position);
    progress.own->see(number);
  }
  latency_.add(readAt_ - dueAt(number), 1);
  noteProgress(subscriber);
}

void Round::stopAwaiting(uint32_t subscriber) {
  if (subscribers_[subscriber].awaited) waiting_--;
  subscribers_[subscriber].awaited = false;
}

Tally Round::total() const {
  Tally sum{.doubled = stale_};
  for (const Progress& progress : subscribers_) {
    const Tally& tally = tallyOf(progress);
    sum.distinct += tally.distinct;
    sum.doubled += tally.doubled;
    sum.reordered += tally.reordered;
  }
  return sum;
}

const Tally& Round::tallyOf(const Progress& progress) const {
  return progress.own ? progress.own->tally() : transcript_.tallyAt(progress.position);
}

void Round::noteProgress(uint32_t subscriber) {
  lastArrival_ = readAt_;
  if (tallyOf(subscribers_[subscriber]).distinct == shape_.events) stopAwaiting(subscriber);
}

}  // namespace load
