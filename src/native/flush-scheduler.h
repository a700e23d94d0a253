#pragma once

#include <deque>
#include <optional>

#include "arena.h"
#include "connection.h"
#include "handle.h"

namespace millrace {

/// Decides when each connection's batch is written. A write costs microseconds whatever it carries, so output waits out
/// a window to share one, unless the node is so quiet that writing at once costs next to nothing.
///
/// A pass writes to the connections that were waiting when it began, a slice per turn of the loop. In between, timers
/// run and sockets are read, and late messages join the batches not yet written. A busy loop makes passes longer, and
/// with them the batches: under load the window stretches by itself.
class FlushScheduler {
 public:
  FlushScheduler(uint32_t windowMs, const HandleTable<Connection>& connections, Arena& arena)
      : windowNs_(uint64_t{windowMs} * 1'000'000), connections_(connections), arena_(arena) {}

  /// Notes that `connection` has a batch, which starts no earlier in the arena than `position`.
  void schedule(Connection& connection, uint64_t position) {
    if (connection.awaitsFlush) return;
    connection.awaitsFlush = true;
    waiting_.push_back({connection.handle(), position});
  }

  /// Writes what is due at the end of a turn. Returns how long until it must run again, or nothing if no batch waits.
  std::optional<uint64_t> run(uint64_t nowNs);

  /// Whether output has come so fast that nothing should be read until this pass ends. That is what slows down writers
  /// who outpace the fan-out.
  [[nodiscard]] bool isCatchingUp() const { return isCatchingUp_; }

  /// Whether JavaScript, which cannot be paused, has added so much that it must wait for it to be written: begin a
  /// pass, and write slices until this turns false.
  [[nodiscard]] bool isOverfull() const;
  [[nodiscard]] bool isInPass() const { return leftInPass_ > 0; }
  void beginPass();
  /// Returns the bytes of large batches that it left for JavaScript to write.
  size_t writeSlice();

 private:
  struct Waiting {
    Handle connection;
    uint64_t position;
  };

  [[nodiscard]] bool isDue(uint64_t nowNs, bool isLull);
  [[nodiscard]] bool mayGoInLull() const;

  uint64_t windowNs_;
  const HandleTable<Connection>& connections_;
  Arena& arena_;
  // In the order in which their batches began, so the first says how much of the arena is still needed.
  std::deque<Waiting> waiting_;
  size_t leftInPass_ = 0;
  bool isCatchingUp_ = false;
  std::optional<uint64_t> deadlineNs_;
  // A turn in which the arena did not grow past this is a lull.
  uint64_t endAtLastRun_ = 0;
  // Writes made without waiting, since `earlySinceNs_`.
  size_t earlyWrites_ = 0;
  uint64_t earlySinceNs_ = 0;
};

}  // namespace millrace
