#include "backlog.h"

#include <utility>

namespace millrace {

void Block::add(Bytes head, Bytes body) {
  append(bytes_, head);
  append(bytes_, body);
  charge_.set(bytes_.size());
}

void Backlog::push(Bytes head, Bytes body, size_t written) {
  // A shared block is never this small, so the one that grows is this backlog's own.
  const bool hasRoom = !blocks_.empty() && blocks_.back()->bytes().size() < kBlockBytes;
  if (!hasRoom) blocks_.push_back(std::make_shared<Block>(budget_));
  blocks_.back()->add(head, body);
  size_ += head.size() + body.size() - written;
  writtenOfFirst_ += written;
}

void Backlog::push(std::shared_ptr<Block> frame, size_t written) {
  size_ += frame->bytes().size() - written;
  writtenOfFirst_ += written;
  blocks_.push_back(std::move(frame));
}

void Backlog::writeTo(Sink& sink) {
  while (!blocks_.empty()) {
    const Bytes rest = blocks_.front()->bytes().subspan(writtenOfFirst_);
    const size_t written = writtenOfFirst_ == 0 ? sink.writeBlock(blocks_.front()) : sink.write({}, rest);
    size_ -= written;
    writtenOfFirst_ += written;
    if (written < rest.size()) return;
    blocks_.pop_front();
    writtenOfFirst_ = 0;
  }
}

void Backlog::dropUnstarted() {
  blocks_.resize(writtenOfFirst_ > 0 ? 1 : 0);
  size_ = blocks_.empty() ? 0 : blocks_.front()->bytes().size() - writtenOfFirst_;
}

}  // namespace millrace
