#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <utility>

#include "connection.h"
#include "event-loop.h"
#include "fan-out.h"
#include "flush-scheduler.h"
#include "hosted-transport.h"
#include "read-scheduler.h"
#include "route-cache.h"

namespace millrace {

/// All connections, and the work that ends each turn of the loop: read what arrived, cross into JavaScript once, carry
/// out its commands, write what is due. One thread, no locks, and no wake-up while there is nothing to do.
class Hub final : private Transport::Listener {
 public:
  /// What the hub and JavaScript pass to each other. It outlives the hub.
  struct Memory {
    MutableBytes inbox;
    std::span<uint32_t> notices;
    /// The first word counts the words of commands that follow it.
    std::span<uint32_t> commands;
    /// What the offsets in commands refer to. It may include the inbox.
    Bytes data;
  };

  Hub(EventLoop& loop, const Settings& settings, const Memory& memory)
      : loop_(loop), settings_(settings), memory_(memory) {}

  /// Reads what has arrived, and returns how many notices JavaScript is to be given. That is the crossing, during which
  /// JavaScript may call any other method, but not destroy the hub.
  [[nodiscard]] uint32_t beginTurn();
  /// Carries out the commands and writes what is due. Returns the nanoseconds until the hub needs its next turn, or
  /// nothing if it will wake the loop for that.
  [[nodiscard]] std::optional<uint64_t> endTurn();

  using MakeTransport = std::function<std::unique_ptr<Transport>(const Transport::Owner&)>;

  /// Both return kNoHandle when the process has no descriptor or the table no slot left.
  Handle adopt(Format format, const MakeTransport& make);
  Handle host(Format format);

  [[nodiscard]] Connection* find(Handle handle) const { return connections_.find(handle); }
  /// `handle` must have come from `host`. Null once the connection is gone.
  [[nodiscard]] HostedTransport* findHosted(Handle handle) const;
  void remove(Connection& connection);
  void setPaused(Connection& connection, bool isPaused);

  [[nodiscard]] const Inbox& inbox() const { return inbox_; }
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
  /// For a hosted connection whose stream cannot be paused: whether so much of its input waits that the hub should be
  /// given a turn now, so that the stream is read no faster than the hub works. During a turn it is false.
  [[nodiscard]] bool isAhead(Handle handle) const;

 private:
  void onReadable(Handle handle) override;
  void onWritable(Handle handle) override;

  void writeAfterLongTurn();
  void enforceBudget();

  EventLoop& loop_;
  Settings settings_;
  Memory memory_;

  Budget budget_;
  Inbox inbox_{memory_.inbox, memory_.notices};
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
};

}  // namespace millrace
