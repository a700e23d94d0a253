#pragma once

#include <deque>
#include <functional>
#include <map>

#include "connection.h"

namespace millrace {

/// Decides which connections a turn of the loop reads from. Usually that is all that are readable, in order. When they
/// are more than a turn's budget allows, they are sorted into queues that each get a share, so a flood delays only
/// those who send the like of it.
class ReadScheduler {
 public:
  /// `onGone` must remove the connection.
  ReadScheduler(HandleTable<Connection>& connections, const Inbox& inbox, std::function<void(Connection&)> onGone)
      : connections_(connections), inbox_(inbox), onGone_(std::move(onGone)) {}

  /// Notes that a connection is readable.
  void add(Connection& connection);
  [[nodiscard]] bool isEmpty() const { return waiting_ == 0; }
  /// Reads within the budget of one turn. Those that it does not reach keep their place.
  void run();

 private:
  using Queue = std::deque<Handle>;

  void sort();
  void readShort();
  bool readFirst(Queue& queue);

  HandleTable<Connection>& connections_;
  const Inbox& inbox_;
  std::function<void(Connection&)> onGone_;

  // The first `longReads_` of them have more than a little to read, and the others have not been sorted.
  Queue readable_;
  size_t longReads_ = 0;
  // Those that have little to read, by the type of their next message. The types take turns, and none is empty.
  std::map<uint8_t, Queue> shortReads_;
  uint8_t lastType_ = 0;
  // Those that are new or have hung up. Each costs JavaScript far more than a message, so a turn takes few.
  Queue opensAndCloses_;
  // The length of all queues together.
  size_t waiting_ = 0;
  // Whether the last turn left any unread.
  bool isBehind_ = false;
};

}  // namespace millrace
