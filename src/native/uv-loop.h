#pragma once

#include <uv.h>

#include <functional>
#include <optional>
#include <utility>

#include "event-loop.h"
#include "uv-handle.h"

namespace millrace {

/// Calls `turn` at the end of each turn of a libuv loop, once the sockets have been polled.
class UvLoop final : public EventLoop {
 public:
  UvLoop(uv_loop_t* loop, std::function<void()> turn) : loop_(loop), turn_(std::move(turn)) {
    uv_check_start(endOfTurn_.get(), [](uv_check_t* check) { static_cast<UvLoop*>(check->data)->turn_(); });
    endOfTurn_.unref();
  }

  void wake() override {
    uv_idle_start(awake_.get(), [](uv_idle_t* /*idle*/) {});
  }

  [[nodiscard]] uint64_t nowNs() const override { return uv_hrtime(); }

  /// Lets the loop sleep for at most that long, or without a limit.
  void sleepFor(std::optional<uint64_t> nanoseconds) {
    uv_timer_stop(alarm_.get());
    if (nanoseconds == 0) {
      wake();
      return;
    }
    uv_idle_stop(awake_.get());
    if (!nanoseconds) return;
    const uint64_t milliseconds = (*nanoseconds + 999'999) / 1'000'000;
    uv_update_time(loop_);
    uv_timer_start(
        alarm_.get(), [](uv_timer_t* timer) { static_cast<UvLoop*>(timer->data)->wake(); }, milliseconds, 0);
  }

 private:
  uv_loop_t* loop_;
  std::function<void()> turn_;
  UvHandle<uv_check_t> endOfTurn_{this, uv_check_init, loop_};
  UvHandle<uv_idle_t> awake_{this, uv_idle_init, loop_};
  UvHandle<uv_timer_t> alarm_{this, uv_timer_init, loop_};
};

}  // namespace millrace
