#pragma once

#include <cstdint>

namespace millrace {

/// What the hub needs of the event loop that gives it its turns.
class EventLoop {
 public:
  virtual ~EventLoop() = default;

  /// Makes sure that the loop does not sleep before the hub has had a turn.
  virtual void wake() = 0;
  /// A monotonic clock.
  [[nodiscard]] virtual uint64_t nowNs() const = 0;
};

}  // namespace millrace
