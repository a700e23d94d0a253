#include "read-scheduler.h"

#include <utility>

namespace millrace {
namespace {

constexpr size_t kTurnReads = 512;
constexpr size_t kTurnShortReads = 256;
constexpr size_t kTurnOpensAndCloses = 32;

// A socket is reported in every poll until it is read, and libuv polls up to 48 times in a row while 1,024 are. With
// fewer waiting than this, hearing of them again is cheaper than stopping and restarting their polls.
constexpr size_t kMuteFrom = 768;

}  // namespace

void ReadScheduler::add(Connection& connection) {
  if (!std::exchange(connection.awaitsRead, true)) {
    readable_.push_back(connection.handle());
    waiting_++;
  }
  // Waiting for a second report would double the events of a crowd, and so keep libuv polling while it arrives.
  if (waiting_ >= kMuteFrom) connection.muteUntilRead();
}

void ReadScheduler::run() {
  if (isBehind_) sort();
  readShort();
  for (size_t reads = 0; reads < kTurnOpensAndCloses && !opensAndCloses_.empty(); reads++) {
    if (reads == 0 ? !inbox_.hasRoom() : !inbox_.isUnderHalfFull()) break;
    readFirst(opensAndCloses_);
  }
  size_t opensAndCloses = 0;
  for (size_t reads = 0; reads < kTurnReads && !readable_.empty() && inbox_.hasRoom(); reads++) {
    if (longReads_ > 0) longReads_--;
    if (readFirst(readable_) && ++opensAndCloses == kTurnOpensAndCloses) break;
  }
  isBehind_ = waiting_ > 0;
}

// Looks at each connection once.
void ReadScheduler::sort() {
  using Kind = Connection::Input::Kind;
  for (size_t at = longReads_; at < readable_.size(); at++) {
    const Handle handle = readable_[at];
    const Connection* connection = connections_.find(handle);
    const auto [kind, type] = connection == nullptr ? Connection::Input{Kind::OpenOrClose} : connection->peek();
    if (kind == Kind::OpenOrClose) {
      opensAndCloses_.push_back(handle);
    } else if (kind == Kind::Short) {
      shortReads_[type].push_back(handle);
    } else {
      readable_[longReads_++] = handle;
    }
  }
  readable_.resize(longReads_);
}

void ReadScheduler::readShort() {
  for (size_t reads = 0; reads < kTurnShortReads && !shortReads_.empty() && inbox_.isUnderHalfFull(); reads++) {
    auto next = shortReads_.upper_bound(lastType_);
    if (next == shortReads_.end()) next = shortReads_.begin();
    lastType_ = next->first;
    readFirst(next->second);
    if (next->second.empty()) shortReads_.erase(next);
  }
}

// Returns whether the connection was new, or is gone.
bool ReadScheduler::readFirst(Queue& queue) {
  Connection* connection = connections_.find(queue.front());
  queue.pop_front();
  waiting_--;
  if (connection == nullptr) return false;
  connection->awaitsRead = false;
  const bool isNew = connection->isNew();
  const Connection::Read result = connection->read();
  if (result == Connection::Read::More) add(*connection);
  if (result == Connection::Read::PeerGone) onGone_(*connection);
  return isNew || result == Connection::Read::PeerGone;
}

}  // namespace millrace
