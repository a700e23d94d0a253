#pragma once

#include <memory>

#include "arena.h"
#include "deflated-input.h"
#include "frame-parser.h"
#include "inbox.h"
#include "message-splitter.h"
#include "outbox.h"
#include "settings.h"
#include "skipped-names.h"
#include "traffic.h"
#include "transport.h"
#include "window-queue.h"

namespace millrace {

/// What travels over a transport. Mirrored in core/addon.ts.
enum class Format : uint8_t {
  /// WebSocket messages that hold protocol messages.
  WebSocket,
  /// Protocol messages with no framing around them.
  Bare,
  /// WebSocket messages that JavaScript reads itself.
  Opaque,
};

/// One peer: turns what its transport reads into notices, and keeps its output. It never ends itself. When it cannot go
/// on it stops and says why, and JavaScript closes it, so every close takes one path and none happens during a fan-out.
class Connection {
 public:
  /// What all connections share. It outlives them.
  struct Context {
    const Settings& settings;
    Budget& budget;
    Inbox& inbox;
    Arena& arena;
    Traffic& traffic;
    Deflater& deflater;
    Inflater& inflater;
  };

  static constexpr uint32_t kUnlimited = UINT32_MAX;

  /// The flow control of conflatable messages. A position is the count of their bytes that were sent, modulo 2^32.
  struct Meter {
    /// Metered is posted once this many bytes have been sent since the last one. 0 for never.
    uint32_t noticeBytes = 0;
    /// How far the output may go beyond `echoedPosition` before it has to queue. With 0 it is skipped instead.
    uint32_t windowBytes = kUnlimited;
    uint32_t echoedPosition = 0;
  };

  enum class Read : uint8_t { Done, More, PeerGone };

  /// What waits to be read.
  struct Input {
    enum class Kind : uint8_t { Short, Long, OpenOrClose };
    Kind kind;
    /// For short input that starts with a small, uncompressed message, that message's type. Otherwise any number.
    uint8_t type = 0;
  };

  Connection(Handle handle, Format format, std::unique_ptr<Transport> transport, const Context& context);

  [[nodiscard]] Handle handle() const { return handle_; }
  [[nodiscard]] Transport& transport() const { return *transport_; }

  /// Turns on permessage-deflate, before anything is read or sent.
  void compress(uint8_t windowBits);

  /// Reads once. The inbox must have room.
  Read read();
  void setPaused(bool isPaused);
  [[nodiscard]] bool wantsInput() const { return state_ != State::Open || !isPaused_; }
  /// Until the next `read`, the transport does not report input again.
  void muteUntilRead();
  /// Whether nothing has been read from it yet.
  [[nodiscard]] bool isNew() const { return isNew_; }
  /// Says what `read` would find, without taking it. It may cost a system call.
  [[nodiscard]] Input peek() const;
  /// Whether `read` has work to do that the transport does not know of.
  [[nodiscard]] bool holdsInput() const { return state_ == State::Open && deflated_ && deflated_->hasWork(); }

  /// Adds to the batch, or to the window's queue if there is one. The caller must see the connection flushed. Returns
  /// whether it was taken, and new.
  bool enqueue(Range messages) {
    return queue_ ? queue_->add(context_.arena, messages, RunKind::Plain) : enqueueAhead(messages);
  }
  /// The same, but it overtakes the window's queue.
  bool enqueueAhead(Range messages) { return takesOutput_ && outbox_.add(messages); }
  /// Like `enqueue`, within the window. If the connection is behind, only the messages' names are noted.
  bool enqueueConflatable(Range messages);
  /// Like `enqueue`, for the Begin or End of a group. A connection that skips changes is owed its End.
  void enqueueBoundary(Range message, RunKind kind);
  /// Returns whether the connection has a queue, and so must be flushed.
  bool setMeter(const Meter& meter);
  /// Sends one WebSocket message of its own.
  void sendFrame(Opcode opcode, Bytes payload);
  /// Sends each line as a text message, less its line feed, and all in one write.
  void sendLines(Bytes lines);

  /// Writes the batch, and what the window lets go of its queue. Returns the bytes that it handled.
  size_t flush();
  /// Writes what it can of the backlog.
  void drain();
  void notifyWhenDrained();
  /// For a connection that carries many clients' output: it may fall behind by a quarter of the node's budget.
  void widen() { isWide_ = true; }
  /// Hands over the skipped names, which ends conflation if the window has room. Null if nothing was skipped, or if
  /// the window is full and `evenIfFull` is not set.
  [[nodiscard]] std::unique_ptr<SkippedNames> takeSkipped(bool evenIfFull) {
    return evenIfFull || credit() > 0 ? std::move(skipped_) : nullptr;
  }

  /// Stops for holding too much memory, and frees what it can.
  void shed(Fault fault);
  [[nodiscard]] size_t heldBytes() const;
  /// What waits to go on the wire, here and in the transport.
  [[nodiscard]] size_t unsentBytes() const { return outbox_.backlogBytes() + transport_->unsentBytes(); }
  [[nodiscard]] bool isBehind() const { return skipped_ || outbox_.backlogBytes() > context_.settings.conflateBytes; }

  /// Sends what is queued, then `farewell` if there is one, then a close frame. Input is dropped from here on.
  /// On an opaque connection the farewell is text.
  void close(Bytes farewell, Bytes closePayload);

  // Whether the connection is in the queues of the read scheduler and the flush scheduler. Theirs to change.
  bool awaitsRead = false;
  bool awaitsFlush = false;
  // Whether the peer understands groups, and whether it has been sent the Begin of the one that the fan-out has open.
  bool takesGroups = false;
  bool isInGroup = false;

 private:
  enum class State : uint8_t { Open, Stopped, Closing, Finished };

  Read readTransport();
  void readHeldInput();
  void parseFrames(MutableBytes& input);
  void takeCompressed(const FrameParser::Piece& piece);
  void takeData(const FrameParser::Piece& piece);
  void takeOpaque(Bytes message, bool isText);
  void splitMessages(Bytes input);
  void stop(Notice notice, uint32_t detail);
  void fail(Fault fault) { stop(Notice::Faulted, static_cast<uint32_t>(fault)); }
  /// How many more conflatable bytes the window has room for.
  [[nodiscard]] size_t credit() const;
  void spend(size_t bytes);
  void report();
  size_t flushQueue();
  void addReleased(Bytes messages);
  [[nodiscard]] size_t mostUnsentBytes() const;
  void afterWrite();
  void watch();
  [[nodiscard]] size_t skippedBytes() const { return skipped_ ? skipped_->heldBytes() : 0; }

  // Fan-out touches only these first members.
  bool takesOutput_ = true;
  std::unique_ptr<WindowQueue> queue_;
  Outbox outbox_;

  Meter meter_;
  // The position of the conflatable output, and what it was at the last Metered.
  uint32_t position_ = 0;
  uint32_t reportedPosition_ = 0;
  Handle handle_;
  Format format_;
  State state_ = State::Open;
  bool isPaused_ = false;
  bool isMuted_ = false;
  bool isNew_ = true;
  bool mayHaveMore_ = false;
  bool wantsDrained_ = false;
  bool isWide_ = false;
  const Context& context_;
  std::unique_ptr<Transport> transport_;
  std::unique_ptr<SkippedNames> skipped_;
  std::unique_ptr<DeflatedInput> deflated_;
  FrameParser parser_;
  MessageSplitter splitter_;
};

}  // namespace millrace
