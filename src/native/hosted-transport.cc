#include "hosted-transport.h"

#include <utility>

namespace millrace {
namespace {

// The counterpart of a socket's send buffer.
constexpr size_t kOutputBytes = size_t{256} * 1024;

}  // namespace

void HostedTransport::feed(Bytes bytes) {
  input_.add(bytes);
  inputCharge_.set(input_.size());
  listener_.onReadable(connection_);
}

void HostedTransport::dropInput() {
  input_ = {};
  inputCharge_.set(0);
  inbox_.post(Notice::WantsInput, connection_);
}

void HostedTransport::hangUp() {
  hasHungUp_ = true;
  listener_.onReadable(connection_);
}

std::shared_ptr<Block> HostedTransport::collect() {
  isCollecting_ = true;
  listener_.onWritable(connection_);
  isCollecting_ = false;

  std::shared_ptr<Block> output = std::exchange(output_, nullptr);
  isAnnounced_ = false;
  // JavaScript collects again once the stream has room, which shows that it has written this.
  collected_ = output && output->bytes().size() >= Backlog::kBlockBytes ? output : nullptr;
  if (collected_) announce();
  listener_.onWritable(connection_);
  return output;
}

std::optional<size_t> HostedTransport::read(MutableBytes into) {
  if (input_.empty() && hasHungUp_) return std::nullopt;
  const size_t size = input_.read(into);
  inputCharge_.set(input_.size());
  if (input_.empty()) inbox_.post(Notice::WantsInput, connection_);
  return size;
}

size_t HostedTransport::heldBytes() const {
  return inputCharge_.bytes() + outputBytes() + (collected_ ? collected_->bytes().size() : 0);
}

void HostedTransport::announce() {
  if (!std::exchange(isAnnounced_, true)) inbox_.post(Notice::HasOutput, connection_);
}

bool HostedTransport::admits(size_t bytes) {
  announce();
  // A frame that does not fit waits in the backlog until the moment it is collected.
  return outputBytes() + bytes <= kOutputBytes || (isCollecting_ && !output_);
}

size_t HostedTransport::write(Bytes head, Bytes body) {
  if (!admits(head.size() + body.size())) return 0;
  if (!output_ || isOutputShared_) {
    const std::shared_ptr<Block> earlier = std::exchange(output_, std::make_shared<Block>(budget_));
    if (earlier) output_->add({}, earlier->bytes());
    isOutputShared_ = false;
  }
  output_->add(head, body);
  return head.size() + body.size();
}

size_t HostedTransport::writeBlock(const std::shared_ptr<Block>& block) {
  if (output_) return write({}, block->bytes());
  if (!admits(block->bytes().size())) return 0;
  output_ = block;
  isOutputShared_ = true;
  return outputBytes();
}

void HostedTransport::watch(bool readable, bool /*writable*/) {
  if (readable && (hasHungUp_ || !input_.empty())) listener_.onReadable(connection_);
}

void HostedTransport::finish() { inbox_.post(Notice::Finished, connection_); }

}  // namespace millrace
