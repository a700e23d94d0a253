#include "connection.h"

#include <algorithm>
#include <array>
#include <utility>

#include "utf8.h"
#include "value-scanner.h"

namespace millrace {
namespace {

constexpr size_t kShortInputBytes = 512;

}  // namespace

Connection::Connection(Handle handle, Format format, std::unique_ptr<Transport> transport, const Context& context)
    : outbox_(format != Format::Bare, context.budget),
      handle_(handle),
      format_(format),
      context_(context),
      transport_(std::move(transport)),
      parser_(context.settings.batchBytes),
      splitter_(context.settings.messageBytes, context.budget) {}

void Connection::compress(uint8_t windowBits) {
  parser_.allowCompression();
  deflated_ = std::make_unique<DeflatedInput>(context_.budget);
  outbox_.compressWith(context_.deflater, windowBits);
}

Connection::Read Connection::read() {
  isMuted_ = false;
  if (!wantsInput()) return Read::Done;
  isNew_ = false;
  // A transport that had more to give before the held input does not say so again.
  Read result = Read::More;
  if (holdsInput()) {
    readHeldInput();
  } else {
    result = readTransport();
  }
  if (result == Read::PeerGone) return result;
  drain();
  mayHaveMore_ = holdsInput() || result == Read::More;
  return mayHaveMore_ ? Read::More : Read::Done;
}

void Connection::muteUntilRead() {
  if (!std::exchange(isMuted_, true)) watch();
}

Connection::Input Connection::peek() const {
  if (isNew_) return {Input::Kind::OpenOrClose};
  std::array<uint8_t, kShortInputBytes + 1> bytes{};
  const size_t held = holdsInput() ? deflated_->inflated.size() + deflated_->waiting.size() : 0;
  const size_t size = held + transport_->peek(bytes);
  // A transport that is reported as readable and has no bytes has hung up.
  if (size == 0 && !mayHaveMore_) return {Input::Kind::OpenOrClose};
  if (size > kShortInputBytes) return {Input::Kind::Long};
  // Decrypting could cost far more than a look should. Messages that are alike have about the same length.
  if (transport_->isEncrypted()) return {Input::Kind::Short, static_cast<uint8_t>(size)};

  // A message's type follows one byte of length. In a frame, both follow the mask that covers them.
  if (format_ == Format::Bare) return {Input::Kind::Short, bytes[1]};
  const size_t mask = (bytes[1] & 0x7f) < 126 ? 2 : 4;
  return {Input::Kind::Short, static_cast<uint8_t>(bytes[mask + 1] ^ bytes[mask + 5])};
}

Connection::Read Connection::readTransport() {
  const MutableBytes space = context_.inbox.readSpace();
  const std::optional<size_t> size = transport_->read(space);
  if (!size) return Read::PeerGone;
  context_.inbox.commitRead(*size);
  context_.traffic.bytesIn += *size;
  const uint64_t messagesBefore = context_.traffic.messagesIn;

  // Once stopped, the connection reads only to see the peer go: closing on unread input would reset the socket, and
  // the peer could lose the reason.
  if (state_ == State::Open) {
    if (format_ == Format::Bare) {
      splitMessages(space.first(*size));
    } else {
      MutableBytes input = space.first(*size);
      parseFrames(input);
      if (state_ == State::Open && !input.empty()) deflated_->hold(input);
    }
    if (*size > 0 && context_.traffic.messagesIn == messagesBefore) context_.inbox.post(Notice::Receiving, handle_);
  }
  return *size == space.size() ? Read::More : Read::Done;
}

void Connection::readHeldInput() {
  if (deflated_->inflated.empty()) {
    parseFrames(deflated_->waiting);
    if (deflated_->waiting.empty()) deflated_->releaseWaiting();
    return;
  }
  const Bytes payload = take(deflated_->inflated, Inbox::kReadBytes);
  const bool isLast = deflated_->inflated.empty();
  takeData({.kind = FrameParser::Piece::Kind::Data, .payload = payload, .endsMessage = isLast});
  if (isLast) deflated_->releaseInflated();
}

// Stops early after a compressed message, which has to be used up first.
void Connection::parseFrames(MutableBytes& input) {
  using Kind = FrameParser::Piece::Kind;
  while (state_ == State::Open && !input.empty()) {
    const FrameParser::Piece piece = parser_.next(input);
    switch (piece.kind) {
      case Kind::Data:
        if (!piece.isCompressed) {
          takeData(piece);
          break;
        }
        takeCompressed(piece);
        if (piece.endsMessage) return;
        break;
      case Kind::Ping:
        outbox_.addFrame(context_.arena, Opcode::Pong, piece.payload);
        break;
      case Kind::Close:
        stop(Notice::PeerClosed, piece.closeCode);
        break;
      case Kind::Fault:
        fail(piece.fault);
        break;
      case Kind::NeedMore:
        break;
    }
  }
}

void Connection::takeCompressed(const FrameParser::Piece& piece) {
  if (piece.isText && format_ != Format::Opaque) return fail(Fault::TextMessage);
  deflated_->add(piece.payload);
  if (!piece.endsMessage) return;
  const Fault fault = deflated_->inflate(context_.inflater, context_.settings.batchBytes);
  if (fault != Fault::None) return fail(fault);

  if (format_ == Format::Opaque) {
    const Bytes message = std::exchange(deflated_->inflated, {});
    if (piece.isText && !isUtf8(message)) return fail(Fault::BadUtf8);
    takeOpaque(message, piece.isText);
  }
  if (deflated_->inflated.empty()) deflated_->releaseInflated();
}

void Connection::takeData(const FrameParser::Piece& piece) {
  if (format_ == Format::Opaque) {
    const Bytes message = splitter_.accumulate(piece.payload);
    if (!piece.endsMessage) return;
    takeOpaque(message, piece.isText);
    splitter_.clear();
  } else if (piece.isText) {
    fail(Fault::TextMessage);
  } else {
    splitMessages(piece.payload);
    if (piece.endsMessage && splitter_.isInMessage()) fail(Fault::CutMessage);
  }
}

void Connection::takeOpaque(Bytes message, bool isText) {
  context_.traffic.messagesIn++;
  context_.inbox.addMessage(Notice::Opaque, isText ? 1 : 0, handle_, message);
}

void Connection::splitMessages(Bytes input) {
  for (;;) {
    const auto [message, fault] = splitter_.next(input);
    if (fault != Fault::None) fail(fault);
    if (message.empty()) return;
    context_.traffic.messagesIn++;

    const auto [flaw, fields] = scanValues(fieldsOf(message), context_.settings.depth);
    if (flaw == Flaw::None) {
      context_.inbox.addMessage(Notice::Message, fields, handle_, message);
    } else {
      context_.inbox.addMessage(Notice::Flawed, static_cast<uint32_t>(flaw) | (fields > 0 ? 256 : 0), handle_, message);
    }
  }
}

void Connection::setPaused(bool isPaused) {
  isPaused_ = isPaused;
  watch();
}

bool Connection::enqueueConflatable(Range messages) {
  if (queue_) return queue_->add(context_.arena, messages, RunKind::Conflatable);
  if (!takesOutput_ || outbox_.endsWith(messages)) return false;
  if (meter_.windowBytes == 0 || isBehind()) {
    if (!skipped_) skipped_ = std::make_unique<SkippedNames>(context_.budget);
    skipped_->note(context_.arena[messages]);
    if (credit() > 0) wantsDrained_ = true;
    return false;
  }
  const size_t size = sizeStartingWithin(context_.arena[messages], credit());
  if (size < messages.size()) {
    queue_ = std::make_unique<WindowQueue>(context_.budget);
    queue_->add(context_.arena, messages, RunKind::Conflatable, size);
  }
  if (size > 0) outbox_.add({messages.begin, messages.begin + size});
  spend(size);
  return true;
}

void Connection::enqueueBoundary(Range message, RunKind kind) {
  if (queue_) {
    queue_->add(context_.arena, message, kind);
  } else if (!skipped_ || skipped_->passes(kind)) {
    enqueueAhead(message);
  }
}

size_t Connection::credit() const {
  if (meter_.windowBytes == kUnlimited) return SIZE_MAX;
  return meter_.windowBytes - std::min(meter_.windowBytes, position_ - meter_.echoedPosition);
}

void Connection::spend(size_t bytes) {
  position_ += bytes;
  if (credit() == 0 || (meter_.noticeBytes > 0 && position_ - reportedPosition_ >= meter_.noticeBytes)) report();
}

void Connection::report() {
  meter_.noticeBytes = 0;
  reportedPosition_ = position_;
  context_.inbox.post(Notice::Metered, handle_, queue_ ? 1 : 0, position_);
}

bool Connection::setMeter(const Meter& meter) {
  meter_ = meter;
  if (credit() == 0) {
    report();
  } else if (skipped_) {
    notifyWhenDrained();
  }
  return queue_ != nullptr;
}

size_t Connection::flushQueue() {
  const size_t queuedBytes = queue_->heldBytes();
  Buffer output;
  const size_t spent = queue_->release(credit(), output);
  position_ += spent;
  // The queue gives way to conflation long before it could cost any connection its life.
  const bool isTooLarge =
      queue_->heldBytes() > mostUnsentBytes() / 4 || context_.budget.usedBytes > context_.settings.bufferedBytes / 2;
  if (!queue_->isEmpty() && (meter_.windowBytes == 0 || isTooLarge)) {
    skipped_ = std::make_unique<SkippedNames>(context_.budget);
    queue_->conflate(*skipped_, output);
  }
  const size_t handledBytes = queuedBytes - queue_->heldBytes();
  if (queue_->isEmpty()) queue_.reset();
  if (spent > 0 || (!queue_ && meter_.windowBytes > 0)) report();
  addReleased(output);
  outbox_.drain(*transport_);
  return std::max(handledBytes, output.size());
}

void Connection::addReleased(Bytes messages) {
  if (messages.empty()) return;
  outbox_.addFrame(context_.arena, Opcode::Binary, messages);
  context_.traffic.countBatch(messages.size());
}

void Connection::sendFrame(Opcode opcode, Bytes payload) {
  if (!takesOutput_) return;
  outbox_.addFrame(context_.arena, opcode, payload);
  drain();
}

void Connection::sendLines(Bytes lines) {
  if (!takesOutput_) return;
  while (!lines.empty()) {
    outbox_.addFrame(context_.arena, Opcode::Text, take(lines, std::ranges::find(lines, '\n') - lines.begin()));
    take(lines, 1);
  }
  drain();
}

size_t Connection::flush() {
  const size_t backlogBefore = outbox_.backlogBytes();
  size_t written = outbox_.flush(context_.arena, *transport_);
  if (const size_t bytes = written + outbox_.backlogBytes() - backlogBefore) context_.traffic.countBatch(bytes);
  // Copying a large frame for JavaScript and writing it there is put off, but only until the next turn.
  if (backlogBefore == 0 && outbox_.backlogBytes() > 0 && transport_->isHosted()) written += outbox_.backlogBytes();
  if (queue_) written += flushQueue();
  afterWrite();
  return written;
}

void Connection::drain() {
  outbox_.drain(*transport_);
  afterWrite();
}

void Connection::notifyWhenDrained() {
  wantsDrained_ = true;
  afterWrite();
}

size_t Connection::mostUnsentBytes() const {
  return std::max(context_.settings.unsentBytes, isWide_ ? context_.settings.bufferedBytes / 4 : 0);
}

void Connection::afterWrite() {
  // Each has the limit to itself: a reader that is catching up has many skipped names and a backlog of snapshots.
  if (takesOutput_ && std::max(outbox_.backlogBytes(), skippedBytes()) > mostUnsentBytes()) shed(Fault::SlowReader);
  if (outbox_.backlogBytes() == 0 && !outbox_.hasBatch() && !queue_) {
    if (takesOutput_ && std::exchange(wantsDrained_, false)) context_.inbox.post(Notice::Drained, handle_);
    if (state_ == State::Closing) {
      state_ = State::Finished;
      transport_->finish();
    }
  }
  watch();
}

void Connection::watch() { transport_->watch(wantsInput() && !isMuted_, outbox_.backlogBytes() > 0); }

void Connection::shed(Fault fault) {
  // After a hole in the stream nothing may follow but the farewell.
  takesOutput_ = false;
  outbox_.dropUnstarted();
  queue_.reset();
  skipped_.reset();
  deflated_.reset();
  transport_->dropInput();
  fail(fault);
}

size_t Connection::heldBytes() const {
  const size_t input = splitter_.heldBytes() + (deflated_ ? deflated_->heldBytes() : 0);
  return outbox_.heldBytes() + (queue_ ? queue_->heldBytes() : 0) + skippedBytes() + input + transport_->heldBytes();
}

void Connection::stop(Notice notice, uint32_t detail) {
  if (state_ != State::Open) return;
  state_ = State::Stopped;
  splitter_.clear();
  context_.inbox.post(notice, handle_, detail);
}

void Connection::close(Bytes farewell, Bytes closePayload) {
  if (state_ >= State::Closing) return;
  state_ = State::Closing;
  takesOutput_ = false;
  splitter_.clear();
  skipped_.reset();
  deflated_.reset();
  if (const auto queue = std::move(queue_)) {
    Buffer output;
    queue->release(SIZE_MAX, output);
    addReleased(output);
  }
  const Opcode opcode = format_ == Format::Opaque ? Opcode::Text : Opcode::Binary;
  if (!farewell.empty()) outbox_.addFrame(context_.arena, opcode, farewell);
  if (outbox_.isFramed()) outbox_.addFrame(context_.arena, Opcode::Close, closePayload);
  drain();
}

}  // namespace millrace
