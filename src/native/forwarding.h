#pragma once

#include "fan-out.h"
#include "route-cache.h"

namespace millrace {

/// Publishes a series of plain events by their cached routes. Adjacent events with the same recipients are published
/// together, which copies them in one piece.
class Forwarding {
 public:
  Forwarding(const RouteCache& routes, FanOut& fanOut, uint32_t access)
      : routes_(routes), fanOut_(fanOut), access_(access) {}

  /// Takes one whole message, unless it is no plain event or has no route that allows it. It must last until `finish`.
  bool add(Bytes message) {
    const size_t type = LengthPrefix::of(message).size;
    if (message.size() < type + 2 || message[type] != kEventType || !isStringTag(message[type + 1])) return false;
    const Bytes name = nameOf(message);
    const RouteCache::Route* route = routes_.find(name);
    const size_t valueBytes = message.end() - name.end();
    if (route == nullptr || route->access != access_ || valueBytes > route->valueBytes) return false;

    if (message.data() != run_.data() + run_.size() || !fanOut_.areAlike(audiences_, route->audiences)) {
      publishRun();
      run_ = message.first(0);
      audiences_ = route->audiences;
    }
    run_ = {run_.data(), run_.size() + message.size()};
    runMessages_++;
    return true;
  }

  void finish() {
    publishRun();
    fanOut_.endRun();
  }

 private:
  void publishRun() {
    if (!audiences_.empty()) fanOut_.publish({audiences_, kNoHandle, false}, run_, runMessages_);
    runMessages_ = 0;
  }

  const RouteCache& routes_;
  FanOut& fanOut_;
  uint32_t access_;
  Bytes run_;
  size_t runMessages_ = 0;
  std::span<const uint32_t> audiences_;
};

}  // namespace millrace
