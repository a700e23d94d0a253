#pragma once

#include <deque>
#include <span>

#include "bytes.h"
#include "handle.h"

namespace millrace {

/// What the core tells JavaScript. Mirrored in core/core.ts.
enum class Notice : uint8_t {
  /// A sound protocol message. Detail: how many fields it has.
  Message,
  /// A protocol message that the scanner refused. Detail: the Flaw, plus 256 if its first field is sound.
  Flawed,
  /// A whole WebSocket message of an opaque connection. Detail: 1 for text.
  Opaque,
  /// The connection has stopped, and waits to be closed. Detail: the Fault.
  Faulted,
  /// The peer sent a close frame, and waits for ours. Detail: its code, or 0.
  PeerClosed,
  /// The connection is gone. Always its last notice.
  Closed,
  /// It has nothing left to write. Given once per request, and after messages were skipped.
  Drained,
  /// A hosted connection has output to collect, has used up its input, or has written its last byte.
  HasOutput,
  WantsInput,
  Finished,
  /// Bytes came but no whole message, as when a large one is sent over a slow link.
  Receiving,
  /// It has sent the bytes that its `Meter` named, its window is full, or the window's queue has moved. Detail: 1 if
  /// there is such a queue. In place of a size it has the connection's position.
  Metered,
};

/// All that one turn of the loop hands to JavaScript, in memory that both share: the bytes that were read, and four
/// words per notice (kind and detail, connection, offset, size).
class Inbox {
 public:
  static constexpr size_t kReadBytes = size_t{64} * 1024;

  /// The memory to provide. Pages that are never touched cost nothing, and in most turns that is nearly all of them.
  static size_t bytesNeeded(size_t messageLimit) { return kTurnBytes + 2 * (kReadBytes + messageLimit) + 8; }
  static size_t wordsNeeded() { return kCapacity * kNoticeWords; }

  Inbox(MutableBytes bytes, std::span<uint32_t> words) : bytes_(bytes), words_(words) {}

  /// Whether this turn's budget allows another read. One that it allows always fits, with a message that it completes
  /// and one that it inflates.
  [[nodiscard]] bool hasRoom() const { return spentBytes() < kTurnBytes && count_ < kTurnNotices; }
  [[nodiscard]] bool isUnderHalfFull() const { return spentBytes() < kTurnBytes / 2 && count_ < kTurnNotices / 2; }
  [[nodiscard]] MutableBytes readSpace() const { return bytes_.subspan(usedBytes_, kReadBytes); }
  void commitRead(size_t size) { usedBytes_ += size; }
  /// Uses up that much of the turn's budget, for reading that took time and gave few bytes.
  void countWork(size_t bytes) { workBytes_ += bytes; }

  /// Adds a message. It is copied in, unless it lies in what was read.
  void addMessage(Notice kind, uint32_t detail, Handle connection, Bytes message);

  /// Adds a notice that has no bytes. It may come at any time, and is handed over after the messages read before it.
  void post(Notice kind, Handle connection, uint32_t detail = 0, uint32_t size = 0) {
    posted_.push_back({kind, connection, detail, size});
  }
  [[nodiscard]] bool hasPosts() const { return !posted_.empty(); }

  /// Ends the turn's intake and returns the number of notices. They stay valid until the next read.
  uint32_t seal();
  /// How many bytes the sealed notices may refer to.
  [[nodiscard]] size_t sealedBytes() const { return sealedBytes_; }
  /// The message of the sealed notice at `index`, if that is from `connection` and has two valid fields. Otherwise
  /// empty.
  [[nodiscard]] Bytes pairAt(uint32_t index, Handle connection) const;

 private:
  static constexpr size_t kTurnBytes = size_t{256} * 1024;
  static constexpr size_t kTurnNotices = 8192;
  static constexpr size_t kCapacity = kTurnNotices + kReadBytes / 2 + 1;
  static constexpr size_t kNoticeWords = 4;

  struct Post {
    Notice kind;
    Handle connection;
    uint32_t detail;
    uint32_t size;
  };

  [[nodiscard]] size_t spentBytes() const { return usedBytes_ + workBytes_; }
  void write(Notice kind, uint32_t detail, Handle connection, size_t offset, size_t size);

  MutableBytes bytes_;
  std::span<uint32_t> words_;
  size_t usedBytes_ = 0;
  size_t workBytes_ = 0;
  size_t sealedBytes_ = 0;
  uint32_t count_ = 0;
  std::deque<Post> posted_;
};

}  // namespace millrace
