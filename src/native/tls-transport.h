#pragma once

#include <memory>

#include "inbox.h"
#include "socket-transport.h"
#include "tls-session.h"

namespace millrace {

/// A socket with TLS, whose handshake is done. A batch becomes one record, or as few as hold it. Between calls it keeps
/// bytes only if the socket was full or the turn's time was up.
class TlsTransport final : public Transport, private Transport::Listener {
 public:
  /// What was read from the socket before the core took it over.
  struct Head {
    Bytes plaintext;
    /// It follows the plaintext.
    Bytes ciphertext;
  };

  /// Takes a duplicate of `descriptor`. Check `isOpen` afterwards.
  TlsTransport(uv_loop_t* loop, int descriptor, std::unique_ptr<TlsSession> session, const Head& head,
               const Owner& owner);

  [[nodiscard]] bool isOpen() const override { return socket_.isOpen(); }
  [[nodiscard]] bool isEncrypted() const override { return true; }

  std::optional<size_t> read(MutableBytes into) override;
  [[nodiscard]] size_t peek(MutableBytes into) const override;
  size_t write(Bytes head, Bytes body) override;
  void watch(bool readable, bool writable) override;
  void finish() override;
  [[nodiscard]] size_t heldBytes() const override { return charge_.bytes(); }
  [[nodiscard]] size_t unsentBytes() const override { return unsent_.size() + socket_.unsentBytes(); }
  void dropInput() override;

 private:
  void onReadable(Handle connection) override { listener_.onReadable(connection); }
  void onWritable(Handle connection) override;

  size_t decrypt(Bytes& input, MutableBytes into);
  void send(Bytes wire);
  void sendUnsent();
  void updateCharge();
  [[nodiscard]] bool hasEnded() const { return session_->state() > TlsSession::State::Open; }

  std::unique_ptr<TlsSession> session_;
  /// Records that the socket has not taken. The first may be half written.
  Buffer unsent_;
  Transport::Listener& listener_;
  Handle connection_;
  /// Whether `read` has more to give without the socket.
  bool hasMore_;
  bool isFinishing_ = false;
  bool dropsInput_ = false;
  SocketTransport socket_;
  Inbox& inbox_;
  FedBytes plaintext_;
  /// What was read from the socket and has yet to be decrypted.
  Buffer ciphertext_;
  Charge charge_;
};

}  // namespace millrace
