#include "tls-transport.h"

#include <array>
#include <utility>

namespace millrace {
namespace {

// With the rest of a record that had begun, one read's plaintext then fits the inbox.
constexpr size_t kReadBytes = Inbox::kReadBytes - TlsSession::kRecordBytes;

// What is encrypted for one system call. It is also the most that a full socket leaves here: the rest waits as
// plaintext in the backlog, where connections share it.
constexpr size_t kWriteBytes = 4 * TlsSession::kRecordBytes;

// Only a peer that provokes alerts and reads none of them can leave this much unsent.
constexpr size_t kMostUnsentBytes = 2 * kWriteBytes;

/// An empty buffer for one call's records, which all connections share.
Buffer& emptyWire() {
  thread_local Buffer wire;
  wire.clear();
  return wire;
}

}  // namespace

TlsTransport::TlsTransport(uv_loop_t* loop, int descriptor, std::unique_ptr<TlsSession> session, const Head& head,
                           const Owner& owner)
    : session_(std::move(session)),
      listener_(owner.listener),
      connection_(owner.connection),
      hasMore_(!head.plaintext.empty() || !head.ciphertext.empty() || session_->heldBytes() > 0),
      socket_(loop, descriptor, {}, owner.connection, *this),
      inbox_(owner.inbox),
      ciphertext_(head.ciphertext.begin(), head.ciphertext.end()),
      charge_(owner.budget) {
  plaintext_.add(head.plaintext);
}

std::optional<size_t> TlsTransport::read(MutableBytes into) {
  if (!plaintext_.empty()) return plaintext_.read(into);
  if (hasEnded()) {
    finish();
    return std::nullopt;
  }

  size_t size = 0;
  if (hasMore_) {
    Bytes input = ciphertext_;
    size = decrypt(input, into);
    ciphertext_ = Buffer(input.begin(), input.end());
  } else {
    std::array<uint8_t, kReadBytes> bytes;
    const std::optional<size_t> received = socket_.read(bytes);
    if (!received) return std::nullopt;
    if (*received == 0 || dropsInput_) return 0;
    Bytes input(bytes.data(), *received);
    size = decrypt(input, into);
    append(ciphertext_, input);
  }
  updateCharge();
  if (unsent_.size() > kMostUnsentBytes) return std::nullopt;
  return size == 0 && hasEnded() ? read(into) : size;
}

size_t TlsTransport::decrypt(Bytes& input, MutableBytes into) {
  Buffer& wire = emptyWire();
  const auto [bytes, work, hasMore] = session_->decrypt(input, into, wire);
  hasMore_ = hasMore;
  inbox_.countWork(work);
  send(wire);
  return bytes;
}

size_t TlsTransport::peek(MutableBytes into) const {
  return hasMore_ ? std::min(into.size(), plaintext_.size() + ciphertext_.size()) : socket_.peek(into);
}

size_t TlsTransport::write(Bytes head, Bytes body) {
  const size_t total = head.size() + body.size();
  while (unsent_.empty() && (!head.empty() || !body.empty())) {
    Buffer& wire = emptyWire();
    const Bytes first = take(head, kWriteBytes);
    session_->encrypt(first, take(body, kWriteBytes - first.size()), wire);
    send(wire);
  }
  return total - head.size() - body.size();
}

void TlsTransport::send(Bytes wire) {
  if (unsent_.empty() && !wire.empty()) take(wire, socket_.write({}, wire));
  if (wire.empty()) return;
  append(unsent_, wire);
  updateCharge();
}

void TlsTransport::sendUnsent() {
  const size_t written = socket_.write({}, unsent_);
  unsent_ = Buffer(unsent_.begin() + static_cast<ptrdiff_t>(written), unsent_.end());
  updateCharge();
  if (unsent_.empty() && isFinishing_) socket_.finish();
}

void TlsTransport::watch(bool readable, bool writable) {
  // The end of a session need not make its socket readable. The socket's being writable stands in for that, and comes a
  // turn later, when the peer's last messages have been answered.
  socket_.watch(readable, writable || !unsent_.empty() || (readable && hasEnded()));
  if (readable && hasMore_) listener_.onReadable(connection_);
}

void TlsTransport::onWritable(Handle connection) {
  if (!unsent_.empty()) sendUnsent();
  if (hasEnded()) listener_.onReadable(connection);
  listener_.onWritable(connection);
}

void TlsTransport::finish() {
  if (std::exchange(isFinishing_, true)) return;
  Buffer& wire = emptyWire();
  session_->shutDown(wire);
  send(wire);
  if (unsent_.empty()) socket_.finish();
}

void TlsTransport::dropInput() {
  // After a hole in the stream nothing can be decrypted.
  if (!ciphertext_.empty()) dropsInput_ = true;
  hasMore_ = false;
  plaintext_ = {};
  ciphertext_ = Buffer();
  updateCharge();
}

void TlsTransport::updateCharge() { charge_.set(unsent_.size() + ciphertext_.size() + session_->heldBytes()); }

}  // namespace millrace
