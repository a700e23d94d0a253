#pragma once

#include <uv.h>

#include <algorithm>
#include <functional>
#include <utility>

#include "connection.h"
#include "fan-out.h"
#include "flush-scheduler.h"
#include "hosted-transport.h"
#include "read-scheduler.h"
#include "route-cache.h"
#include "uv-handle.h"

namespace millrace {

/// All connections, and the work that ends each turn of the loop: read what arrived, cross into JavaScript once, carry
/// out its commands, write what is due. One thread, no locks, and no wake-up while there is nothing to do.
class Hub final : private Transport::Listener {
 public:
  /// Memory that JavaScript provides and keeps alive.
  struct Memory {
    /// The inbox's bytes come first. JavaScript stages its own messages after them.
    MutableBytes data;
    std::span<uint32_t> notices;
    /// The first word counts the words of commands that follow it.
    std::span<uint32_t> commands;
  };

  /// `cross` gives JavaScript that many notices. Meanwhile it may call any method, but not destroy the hub.
  Hub(uv_loop_t* loop, const Settings& settings, const Memory& memory, std::function<void(uint32_t)> cross);

  using MakeTransport = std::function<std::unique_ptr<Transport>(const Transport::Owner&)>;

  /// Both return kNoHandle when the process has no descriptor or the table no slot left.
  Handle adopt(Format format, const MakeTransport& make);
  Handle host(Format format);

  [[nodiscard]] Connection* find(Handle handle) const { return connections_.find(handle); }
  /// `handle` must have come from `host`. Null once the connection is gone.
  [[nodiscard]] HostedTransport* findHosted(Handle handle) const;
  void remove(Connection& connection);
  void setPaused(Connection& connection, bool isPaused);

  [[nodiscard]] FanOut& fanOut() { return fanOut_; }
  [[nodiscard]] RouteCache& routes() { return routes_; }
  [[nodiscard]] const Traffic& traffic() const { return traffic_; }
  [[nodiscard]] size_t bufferedBytes() const { return budget_.usedBytes; }
  /// Looks at every connection.
  [[nodiscard]] size_t countBehind() const { return std::ranges::count_if(connections_.all(), &Connection::isBehind); }

  /// Carries out the waiting commands now.
  void apply() { apply(std::exchange(memory_.commands[0], 0), memory_.data); }
  /// Carries out that many words of commands, whose offsets refer to `data`.
  void apply(uint32_t words, Bytes data);
  /// During a crossing, publishes the notices from `first` up to `end` for as long as they are plain events of
  /// `connection` whose cached routes allow them to `access`. Returns how many that were.
  uint32_t forward(uint32_t first, uint32_t end, Handle connection, uint32_t access);
  /// The same for the first of `messages`, whose values need no check. Returns the bytes that it published.
  size_t forwardBatch(Bytes messages, uint32_t access);
  /// Makes sure that this turn of the loop, or the next, does not sleep before the hub has run.
  void wake();
  /// For a hosted connection whose stream cannot be paused. Takes turns now until its input is small or it is paused,
  /// so that the stream is read no faster than the hub works. During a turn it does nothing.
  void keepUpWith(Handle handle);

 private:
  void onReadable(Handle handle) override;
  void onWritable(Handle handle) override;

  void turn();
  void writeAfterLongTurn();
  void enforceBudget();
  void sleepFor(std::optional<uint64_t> nanoseconds);

  uv_loop_t* loop_;
  Settings settings_;
  Memory memory_;
  std::function<void(uint32_t)> cross_;

  Budget budget_;
  Inbox inbox_{memory_.data, memory_.notices};
  Arena arena_{budget_};
  Traffic traffic_;
  Deflater deflater_{settings_.compressBytes, budget_};
  Inflater inflater_;
  Connection::Context context_{settings_, budget_, inbox_, arena_, traffic_, deflater_, inflater_};
  HandleTable<Connection> connections_;
  FlushScheduler scheduler_{settings_.windowMs, connections_, arena_};
  FanOut fanOut_{connections_, arena_, scheduler_};
  RouteCache routes_;
  ReadScheduler reads_{connections_, inbox_, [this](Connection& connection) { remove(connection); }};
  bool isCrossing_ = false;
  // When the last turn that left a pass unfinished ended.
  uint64_t passPausedNs_ = 0;

  UvHandle<uv_check_t> endOfTurn_{this, uv_check_init, loop_};
  UvHandle<uv_idle_t> awake_{this, uv_idle_init, loop_};
  UvHandle<uv_timer_t> alarm_{this, uv_timer_init, loop_};
};

}  // namespace millrace
