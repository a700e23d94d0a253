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

Buffer HostedTransport::collect() {
  isCollecting_ = true;
  listener_.onWritable(connection_);
  isCollecting_ = false;

  Buffer output = std::exchange(output_, {});
  outputCharge_.set(0);
  isAnnounced_ = false;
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

size_t HostedTransport::write(Bytes head, Bytes body) {
  if (!std::exchange(isAnnounced_, true)) inbox_.post(Notice::HasOutput, connection_);
  // A frame that does not fit waits in the backlog, where connections share it, until the moment it is collected.
  const bool fits = output_.size() + head.size() + body.size() <= kOutputBytes;
  if (!fits && !(isCollecting_ && output_.empty())) return 0;
  append(output_, head);
  append(output_, body);
  outputCharge_.set(output_.size());
  return head.size() + body.size();
}

void HostedTransport::watch(bool readable, bool /*writable*/) {
  if (readable && (hasHungUp_ || !input_.empty())) listener_.onReadable(connection_);
}

void HostedTransport::finish() { inbox_.post(Notice::Finished, connection_); }

}  // namespace millrace
