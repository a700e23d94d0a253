#pragma once

#include "millrace.h"

namespace load {

// The floor relays Millrace's own bytes without reading them. The path alone makes a connection a subscriber.
class Floor : public Millrace {
 public:
  Transport transport() const override { return {.subscriberPath = "/subscribe", .batches = true}; }

  std::vector<Step> setUp(const std::string& /*token*/, const std::vector<std::string>& /*names*/) const override {
    return {};
  }
};

// The floor with rooms. A subscriber sends the name of its room, and each message of a publisher is one event.
class FloorWithRooms : public Millrace {
 public:
  Transport transport() const override { return {.subscriberPath = "/join", .publisherPath = "/to-rooms"}; }

  std::vector<Step> setUp(const std::string& /*token*/, const std::vector<std::string>& names) const override {
    if (names.empty()) return {};
    return {{names.front()}};
  }
};

}  // namespace load
