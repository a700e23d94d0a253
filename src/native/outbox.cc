#include "outbox.h"

#include <utility>

namespace millrace {
namespace {

constexpr size_t kRetainedRanges = 64;

}  // namespace

void Outbox::addFrame(Arena& arena, Opcode opcode, Bytes payload) {
  sendBatch(arena, nullptr);
  if (opcode <= Opcode::Binary && compresses(payload.size())) {
    sendBlock(deflater_->frame(opcode, payload, windowBits_), nullptr);
  } else {
    backlog_.push(header(opcode, payload.size()).bytes(), payload);
  }
}

size_t Outbox::flush(Arena& arena, Sink& sink) { return sendBatch(arena, backlog_.size() == 0 ? &sink : nullptr); }

void Outbox::dropUnstarted() {
  clearBatch();
  backlog_.dropUnstarted();
}

FrameHeader Outbox::header(Opcode opcode, size_t payloadBytes) const {
  return isFramed_ ? FrameHeader(opcode, payloadBytes) : FrameHeader();
}

// Without a sink, the whole batch goes to the backlog.
size_t Outbox::sendBatch(Arena& arena, Sink* sink) {
  if (!hasBatch()) return 0;
  size_t payloadBytes = last_.size();
  for (const Range range : earlier_) payloadBytes += range.size();
  const FrameHeader head = header(Opcode::Binary, payloadBytes);
  const size_t frameBytes = head.bytes().size() + payloadBytes;

  size_t written = 0;
  if (compresses(payloadBytes)) {
    written = sendBlock(deflater_->batchFrame(arena, sealRanges(), windowBits_), sink);
  } else if (earlier_.empty() && payloadBytes >= Backlog::kBlockBytes) {
    if (sink != nullptr && sink->isHosted()) {
      written = sendBlock(arena.share(head.bytes(), last_), sink);
    } else {
      if (sink != nullptr) written = sink->write(head.bytes(), arena[last_]);
      if (written < frameBytes) backlog_.push(arena.share(head.bytes(), last_), written);
    }
  } else {
    // Copying small pieces together costs less than having the kernel gather them.
    const Bytes frame = arena.gather(head.bytes(), sealRanges());
    if (sink != nullptr) written = sink->write({}, frame);
    if (written < frameBytes) backlog_.push({}, frame, written);
  }
  clearBatch();
  return written;
}

size_t Outbox::sendBlock(std::shared_ptr<Block> frame, Sink* sink) {
  const Bytes bytes = frame->bytes();
  const size_t written = sink == nullptr ? 0 : sink->writeBlock(frame);
  if (written == bytes.size()) return written;
  if (bytes.size() < Backlog::kBlockBytes) {
    backlog_.push({}, bytes, written);
  } else {
    backlog_.push(std::move(frame), written);
  }
  return written;
}

// All the batch's ranges in one piece. Only `clearBatch` may follow.
std::span<const Range> Outbox::sealRanges() {
  if (earlier_.empty()) return {&last_, 1};
  earlier_.push_back(last_);
  return earlier_;
}

void Outbox::clearBatch() {
  last_.begin = last_.end;
  earlier_.clear();
  if (earlier_.capacity() > kRetainedRanges) earlier_.shrink_to_fit();
}

}  // namespace millrace
