#include "tls-session.h"

#include <array>
#include <string_view>
#include <utility>

namespace millrace {
namespace {

using namespace openssl;

// A peer chooses how many records its bytes make, and a key update of 27 bytes costs as much as dozens of records. So
// both are counted as work. OpenSSL reads twice for each record.
constexpr size_t kWorkOfRead = 64;
constexpr size_t kWorkOfKeyUpdate = size_t{4} * 1024;
constexpr size_t kMostWork = size_t{16} * 1024;

constexpr int kRetryRead = BIO_FLAGS_READ | BIO_FLAGS_SHOULD_RETRY;

}  // namespace

TlsSession::TlsSession(const TlsContext& context) : ssl_(SSL_new(context.get())) {
  Bio* bio = ssl_ == nullptr ? nullptr : BIO_new(bioMethod());
  if (bio == nullptr) {
    fail();
    return;
  }
  BIO_set_data(bio, this);
  BIO_set_init(bio, 1);
  SSL_set_bio(ssl_, bio, bio);
  SSL_set_accept_state(ssl_);
}

TlsSession::~TlsSession() { SSL_free(ssl_); }

size_t TlsSession::heldBytes() const {
  // In the state "read body" it has a record's header, which it does not count as pending.
  const bool isInRecord = SSL_has_pending(ssl_) == 1 || std::string_view(SSL_rstate_string(ssl_)) == "RB";
  return isInRecord ? kRecordBytes : 0;
}

TlsSession::Decrypted TlsSession::decrypt(Bytes& input, MutableBytes into, Buffer& wire) {
  Call call{wire, input};
  call_ = &call;
  size_t bytes = 0;
  // SSL_get_error would take an error that Node has left in the queue for this session's.
  ERR_clear_error();
  while (state_ <= State::Open && bytes < into.size() && !call.isStarved) {
    size_t size = 0;
    const int result = SSL_read_ex(ssl_, into.data() + bytes, into.size() - bytes, &size);
    if (state_ == State::Handshaking && SSL_is_init_finished(ssl_) == 1) state_ = State::Open;
    bytes += size;
    if (result == 1) {
      if (call.input.empty()) break;
    } else if (const int error = SSL_get_error(ssl_, result); error == SSL_ERROR_WANT_READ) {
      if (!call.isStarved) call.work += kWorkOfKeyUpdate;
    } else if (error == SSL_ERROR_ZERO_RETURN) {
      state_ = State::Ended;
    } else {
      fail();
    }
  }
  call_ = nullptr;
  input = state_ <= State::Open ? call.input : Bytes();
  return {bytes, call.work, state_ <= State::Open && (!input.empty() || bytes == into.size())};
}

void TlsSession::encrypt(Bytes head, Bytes body, Buffer& wire) {
  Call call{wire};
  call_ = &call;
  if (!head.empty()) {
    // OpenSSL cannot gather, so the first record is put together here.
    std::array<uint8_t, kRecordBytes> record;
    uint8_t* end = std::ranges::copy(take(head, kRecordBytes), record.data()).out;
    end = std::ranges::copy(take(body, record.data() + kRecordBytes - end), end).out;
    write({record.data(), end});
    write(head);
  }
  write(body);
  call_ = nullptr;
}

void TlsSession::write(Bytes plaintext) {
  if (plaintext.empty() || state_ == State::Failed || isShutDown_) return;
  // The wire takes everything. So this could only have to wait for a peer that has sent half a key update, which no
  // sound one does.
  size_t written = 0;
  if (SSL_write_ex(ssl_, plaintext.data(), plaintext.size(), &written) != 1) fail();
}

void TlsSession::shutDown(Buffer& wire) {
  if (state_ == State::Handshaking || state_ == State::Failed || std::exchange(isShutDown_, true)) return;
  Call call{wire};
  call_ = &call;
  if (SSL_shutdown(ssl_) < 0) fail();
  call_ = nullptr;
}

void TlsSession::fail() {
  state_ = State::Failed;
  error_ = takeTlsError();
}

const BioMethod* TlsSession::bioMethod() {
  // Shared by all threads, and never freed.
  static const BioMethod* const method = [] {
    BioMethod* made = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "millrace");
    BIO_meth_set_read_ex(made, onRead);
    BIO_meth_set_write_ex(made, onWrite);
    BIO_meth_set_ctrl(made, [](Bio*, int command, long, void*) -> long { return command == BIO_CTRL_FLUSH ? 1 : 0; });
    return made;
  }();
  return method;
}

int TlsSession::onRead(Bio* bio, char* into, size_t most, size_t* size) {
  Call& call = *static_cast<TlsSession*>(BIO_get_data(bio))->call_;
  *size = 0;
  if (call.input.empty() || call.work >= kMostWork) {
    call.isStarved = true;
    BIO_set_flags(bio, kRetryRead);
    return 0;
  }
  BIO_clear_flags(bio, kRetryRead);
  call.work += kWorkOfRead;
  const Bytes bytes = take(call.input, most);
  std::ranges::copy(bytes, reinterpret_cast<uint8_t*>(into));
  *size = bytes.size();
  return 1;
}

int TlsSession::onWrite(Bio* bio, const char* bytes, size_t size, size_t* written) {
  append(static_cast<TlsSession*>(BIO_get_data(bio))->call_->wire, {reinterpret_cast<const uint8_t*>(bytes), size});
  *written = size;
  return 1;
}

}  // namespace millrace
