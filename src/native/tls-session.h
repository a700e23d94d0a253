#pragma once

#include "bytes.h"
#include "tls-context.h"

namespace millrace {

/// The server's end of one TLS connection, from the handshake on. OpenSSL does all the work. It knows no socket: it is
/// given the bytes that arrived, and adds those that must be sent to `wire`.
class TlsSession {
 public:
  /// The most plaintext that one record holds.
  static constexpr size_t kRecordBytes = size_t{16} * 1024;

  /// Mirrored in core/addon.ts.
  enum class State : uint8_t {
    Handshaking,
    Open,
    /// The peer has sent close_notify. It can still be written to.
    Ended,
    Failed,
  };

  struct Decrypted {
    size_t bytes = 0;
    /// What it cost beyond those bytes, as the number of plain bytes that take about as long to handle.
    size_t work = 0;
    /// Whether it stopped for lack of room or time, and so must be called again even if nothing more arrives.
    bool hasMore = false;
  };

  explicit TlsSession(const TlsContext& context);
  TlsSession(const TlsSession&) = delete;
  TlsSession& operator=(const TlsSession&) = delete;
  ~TlsSession();

  [[nodiscard]] State state() const { return state_; }
  /// OpenSSL's reason, once the state is Failed.
  [[nodiscard]] const char* error() const { return error_; }
  /// OpenSSL's buffer, while a record has arrived only in part. Otherwise a session has no buffers.
  [[nodiscard]] size_t heldBytes() const;

  /// Advances the handshake and decrypts, removing what it uses from the front of `input`. Its work is bounded.
  Decrypted decrypt(Bytes& input, MutableBytes into, Buffer& wire);
  /// Encrypts `head` and `body` as if they were one, into the fewest records.
  void encrypt(Bytes head, Bytes body, Buffer& wire);
  /// Adds close_notify, once. Nothing may be encrypted after it.
  void shutDown(Buffer& wire);

 private:
  /// What OpenSSL's callbacks work on, during one call of a method.
  struct Call {
    Buffer& wire;
    Bytes input = {};
    size_t work = 0;
    /// Whether OpenSSL has asked for more input than it could be given.
    bool isStarved = false;
  };

  static const openssl::BioMethod* bioMethod();
  static int onRead(openssl::Bio* bio, char* into, size_t most, size_t* size);
  static int onWrite(openssl::Bio* bio, const char* bytes, size_t size, size_t* written);

  void write(Bytes plaintext);
  void fail();

  openssl::Ssl* ssl_;
  Call* call_ = nullptr;
  const char* error_ = nullptr;
  State state_ = State::Handshaking;
  bool isShutDown_ = false;
};

}  // namespace millrace
