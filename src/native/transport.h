#pragma once

#include <optional>

#include "backlog.h"
#include "bytes.h"
#include "handle.h"

namespace millrace {

class Inbox;

/// Moves one connection's bytes, and never waits.
class Transport : public Sink {
 public:
  /// Told when a read or a write would get somewhere.
  class Listener {
   public:
    virtual ~Listener() = default;
    virtual void onReadable(Handle connection) = 0;
    virtual void onWritable(Handle connection) = 0;
  };

  /// What the hub lends to a transport. All of it outlives the transport.
  struct Owner {
    Handle connection;
    Listener& listener;
    Inbox& inbox;
    Budget& budget;
  };

  /// False if it could not be set up, and then it must not be used.
  [[nodiscard]] virtual bool isOpen() const { return true; }

  /// Returns the bytes read, 0 if there are none yet, or nothing once the peer is gone.
  virtual std::optional<size_t> read(MutableBytes into) = 0;

  /// Copies what waits to be read, without taking it, and returns the bytes copied.
  [[nodiscard]] virtual size_t peek(MutableBytes into) const = 0;
  /// If so, `peek` tells only how much waits.
  [[nodiscard]] virtual bool isEncrypted() const { return false; }

  /// Says what the listener needs to hear of from now on.
  virtual void watch(bool readable, bool writable) = 0;

  /// Tells the peer that nothing more will be written.
  virtual void finish() = 0;

  /// What it has taken and still keeps in this process, at the Budget's expense.
  [[nodiscard]] virtual size_t heldBytes() const { return 0; }
  /// What it has taken and not yet sent, as far as it can tell.
  [[nodiscard]] virtual size_t unsentBytes() const { return 0; }
  /// Frees what it keeps of the peer's bytes.
  virtual void dropInput() {}
};

/// Bytes that JavaScript read for a connection, waiting for their turn.
class FedBytes {
 public:
  [[nodiscard]] bool empty() const { return bytes_.empty(); }
  [[nodiscard]] size_t size() const { return bytes_.size() - position_; }

  void add(Bytes bytes) {
    // A stream that is never paused may never let it run empty.
    if (position_ > size()) {
      bytes_.erase(bytes_.begin(), bytes_.begin() + static_cast<ptrdiff_t>(position_));
      position_ = 0;
    }
    append(bytes_, bytes);
  }

  [[nodiscard]] size_t peek(MutableBytes into) const {
    const size_t size = std::min(into.size(), bytes_.size() - position_);
    std::copy_n(bytes_.data() + position_, size, into.data());
    return size;
  }

  size_t read(MutableBytes into) {
    const size_t size = peek(into);
    position_ += size;
    if (position_ == bytes_.size()) *this = {};
    return size;
  }

 private:
  Buffer bytes_;
  size_t position_ = 0;
};

}  // namespace millrace
