#pragma once

#include "feed.h"
#include "quote.h"

namespace load {

// Whole-value writes that go through all records in turn. Each subscriber holds a few of them, drawn at random.
class RecordFeed : public Feed {
 public:
  struct Holder {
    uint32_t subscriber = 0;
    uint32_t version = 0;  // The latest that it has received.
  };

  RecordFeed(const Plan& plan, const Dialect& dialect);

  std::vector<std::string> subscriptions(uint32_t subscriber) const override;
  std::string payload(uint32_t serial) const override;
  std::unique_ptr<Round> openRound(Round::Shape shape) override;

  // The serial number of a received update. Throws unless it is the value that was sent, or the change to that value.
  uint32_t identify(const Message& update) const;
  size_t valueBytes() const { return quotes_.valueBytes(); }
  std::vector<Holder>& holdersOf(uint32_t serial) { return holders_[serial % holders_.size()]; }

 private:
  Quotes quotes_;
  std::vector<std::vector<uint32_t>> records_;  // By subscriber.
  std::vector<std::vector<Holder>> holders_;    // By record.
};

}  // namespace load
