#pragma once

#include <list>
#include <memory>

#include "budget.h"
#include "bytes.h"

namespace millrace {

/// Whole frames that a sink has not taken yet. Connections that fall behind on the same large frame share one.
class Block {
 public:
  explicit Block(Budget& budget) : charge_(budget) {}

  [[nodiscard]] Bytes bytes() const { return bytes_; }
  void add(Bytes head, Bytes body);

 private:
  Buffer bytes_;
  Charge charge_;
};

/// Where an outbox writes to.
class Sink {
 public:
  virtual ~Sink() = default;

  /// Writes as much of `head` and then `body` as fits without waiting, and returns how many bytes that was.
  virtual size_t write(Bytes head, Bytes body) = 0;

  /// Whether JavaScript moves its bytes. Until then it holds them in memory, so it gains from sharing them.
  [[nodiscard]] virtual bool isHosted() const { return false; }
  /// Like `write`, but it may keep the block instead of a copy. If it takes the block, nothing may be added to that.
  virtual size_t writeBlock(const std::shared_ptr<Block>& block) { return write({}, block->bytes()); }
};

/// The frames that one connection still has to write, in order.
class Backlog {
 public:
  /// Frames smaller than this are packed together into blocks of about this size; larger ones are worth sharing.
  static constexpr size_t kBlockBytes = size_t{32} * 1024;

  explicit Backlog(Budget& budget) : budget_(budget) {}

  [[nodiscard]] size_t size() const { return size_; }
  /// A block is held whole until its last byte is written.
  [[nodiscard]] size_t heldBytes() const { return size_ + writtenOfFirst_; }

  /// Adds a frame. Only to an empty backlog can it be one of which `written` bytes have gone out already.
  void push(Bytes head, Bytes body, size_t written = 0);
  void push(std::shared_ptr<Block> frame, size_t written = 0);

  void writeTo(Sink& sink);

  /// Drops all but the block being written, so that what is pushed next still starts on a frame boundary.
  void dropUnstarted();

 private:
  Budget& budget_;
  // A list, because an empty deque allocates, and nearly every backlog is empty.
  std::list<std::shared_ptr<Block>> blocks_;
  size_t writtenOfFirst_ = 0;
  size_t size_ = 0;
};

}  // namespace millrace
