#pragma once

#include <charconv>
#include <stdexcept>

#include "feed.h"

namespace load {

// Events for every subscriber, or each for the subscribers of one room. The serial number begins the payload.
class EventFeed : public Feed {
 public:
  EventFeed(const Plan& plan, const Dialect& dialect) : Feed(plan, dialect), plan_(plan), dialect_(dialect) {
    if (plan.payloadBytes < kSerialDigits) throw std::runtime_error("a payload needs at least 8 bytes");
    padding_.assign(plan.payloadBytes - kSerialDigits, 'x');
  }

  std::vector<std::string> subscriptions(uint32_t subscriber) const override {
    if (plan_.subscribe == "exact") return names();
    return {plan_.hasRooms() ? name(subscriber) : dialect_.spell(plan_.subscribe)};
  }

  Publication publication(uint32_t serial) const override {
    std::string digits(kSerialDigits, '0');
    for (size_t index = kSerialDigits, rest = serial; rest != 0; rest /= 16)
      digits[--index] = "0123456789abcdef"[rest % 16];
    return {serial, name(serial), digits + padding_};
  }

  std::unique_ptr<Round> openRound(Round::Shape shape) override;

  // The serial number of a received event. Throws unless its name and payload are those that were sent.
  uint32_t identify(const Message& event) const {
    const auto digits = event.payload.substr(0, kSerialDigits);
    uint32_t serial = 0;
    const char* end = std::from_chars(digits.begin(), digits.end(), serial, 16).ptr;
    if (end != digits.begin() + kSerialDigits || event.payload.substr(kSerialDigits) != padding_ ||
        event.name != name(serial)) {
      throw std::runtime_error("an event arrived changed: " + std::string(event.name));
    }
    return serial;
  }

 private:
  static constexpr size_t kSerialDigits = 8;

  const Plan& plan_;
  const Dialect& dialect_;
  std::string padding_;
};

}  // namespace load
