#pragma once

#include <span>
#include <vector>

#include "arena.h"
#include "audiences.h"
#include "connection.h"
#include "flush-scheduler.h"

namespace millrace {

/// Who gets a message.
struct Recipients {
  std::span<const uint32_t> audiences;
  Handle except = kNoHandle;
  /// Whether a connection that is behind may skip it.
  bool isConflatable = false;
};

/// Puts messages in the arena, and their ranges in outboxes. Consecutive messages for the same recipients form one run,
/// which costs each member one step however many messages it holds.
class FanOut {
 public:
  FanOut(const HandleTable<Connection>& connections, Arena& arena, FlushScheduler& scheduler)
      : connections_(connections), arena_(arena), scheduler_(scheduler) {}

  /// Published messages times the connections that they were queued for.
  [[nodiscard]] uint64_t deliveries() const { return deliveries_; }

  /// Whether two lists of audiences reach the same connections in the same order.
  [[nodiscard]] bool areAlike(std::span<const uint32_t> these, std::span<const uint32_t> those) const;

  void publish(const Recipients& recipients, Bytes messages) { publish(recipients, messages, countMessages(messages)); }
  /// The same, for a caller that has counted the messages.
  void publish(const Recipients& recipients, Bytes messages, size_t count);
  /// The next `publish` leaves out the connections in these audiences.
  void exclude(std::span<const uint32_t> audiences);
  /// With `isAhead`, the messages overtake any that wait for the connection's window.
  void send(Connection& connection, Bytes messages, bool isAhead = false);
  void setMeter(Connection& connection, const Connection::Meter& meter);
  void join(uint32_t seat, uint32_t audience, Handle connection);
  void leave(uint32_t seat);

  /// What is published from here until `endGroup` comes between Begin and End, for each connection that takes groups.
  void beginGroup();
  void endGroup();

  /// Hands the open run to its recipients. It must come before anything else touches an outbox or the arena.
  void endRun();

 private:
  struct Exclusion {
    Handle connection = kNoHandle;
    uint64_t round = 0;
  };

  [[nodiscard]] bool continuesRun(const Recipients& recipients) const;
  [[nodiscard]] bool isExcluded(Handle connection) const;
  void addToGroup(Connection& connection);

  const HandleTable<Connection>& connections_;
  Arena& arena_;
  FlushScheduler& scheduler_;
  Audiences audiences_;

  uint64_t deliveries_ = 0;

  // By the slot of a handle. Only the entries of the current round count, so none has to be removed. One throttled
  // reader has all other readers of a name marked for each of its messages, so a mark must cost no more than a store.
  std::vector<Exclusion> exclusions_;
  uint64_t round_ = 1;
  bool hasExcluded_ = false;
  bool isGrouping_ = false;
  // The connections that have had the open group's Begin, and a Begin just before the run for those that have not.
  std::vector<Handle> grouped_;
  Range begin_;
  Range run_;
  size_t runMessages_ = 0;
  // Its audiences lie in the command buffer, and so a run ends before that is reused.
  Recipients runRecipients_;
};

}  // namespace millrace
