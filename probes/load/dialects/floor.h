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

}  // namespace load
