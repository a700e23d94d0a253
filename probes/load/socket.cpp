#include "socket.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <system_error>
#include <utility>
#include <vector>

namespace load {
namespace {

constexpr size_t kReadBytes = size_t{256} * 1024;
// No more is written in a turn than can be read in one. Otherwise a publisher would outrun the subscribers that share
// its thread, and a server that keeps up with it would have to drop them as slow readers.
constexpr size_t kWriteBytes = kReadBytes;

// Offers the ciphers and curves of TLS 1.3 in Chromium's order. The curves would otherwise differ with each machine's
// OpenSSL configuration, and a server keeps both keys of the exchange for as long as the connection lasts. It does not
// check the certificate, since the server is on loopback.
SSL_CTX* makeTlsContext() {
  SSL_CTX* context = SSL_CTX_new(TLS_client_method());
  SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION);
  SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256");
  SSL_CTX_set1_groups_list(context, "X25519:P-256:P-384");
  SSL_CTX_set_mode(context,
                   SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER | SSL_MODE_RELEASE_BUFFERS);
  // One system call then reads several records, where each would otherwise take two.
  SSL_CTX_set_read_ahead(context, 1);
  SSL_CTX_set_default_read_buffer_len(context, kReadBytes / 4);
  return context;
}

}  // namespace

Socket::Socket(int epoll, uint32_t key, uint16_t port, bool usesTls)
    : epoll_(epoll), key_(key), descriptor_(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0)) {
  if (descriptor_ < 0) throw std::system_error(errno, std::generic_category(), "cannot open a socket (see ulimit -n)");
  const int on = 1;
  setsockopt(descriptor_, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  // Closing resets the connection, so that the next run does not find the ports in TIME_WAIT.
  const linger reset{.l_onoff = 1, .l_linger = 0};
  setsockopt(descriptor_, SOL_SOCKET, SO_LINGER, &reset, sizeof reset);

  const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
  if (connect(descriptor_, reinterpret_cast<const sockaddr*>(&address), sizeof address) < 0 && errno != EINPROGRESS) {
    throw std::system_error(errno, std::generic_category(), "cannot connect");
  }
  watch(EPOLL_CTL_ADD, EPOLLIN);
  if (!usesTls) return;
  static SSL_CTX* const context = makeTlsContext();
  tls_ = SSL_new(context);
  SSL_set_fd(tls_, descriptor_);
  SSL_set_connect_state(tls_);  // The first write begins the handshake.
}

void Socket::send(std::string bytes) {
  if (hasUnsent()) {
    unsent_ += bytes;
    return;
  }
  unsent_ = std::move(bytes);
  sent_ = 0;
  flush();
}

void Socket::flush() {
  // A broken connection is noticed by `read`.
  if (awaitsRoom_ == (tls_ != nullptr ? writeTls() : writePlain())) return;
  awaitsRoom_ = !awaitsRoom_;
  watch(EPOLL_CTL_MOD, awaitsRoom_ ? EPOLLIN | EPOLLOUT : EPOLLIN);
}

bool Socket::writePlain() {
  const ssize_t taken = ::send(descriptor_, unsent_.data() + sent_, std::min(unsent_.size() - sent_, kWriteBytes), 0);
  if (taken > 0) sent_ += taken;
  return hasUnsent();
}

bool Socket::writeTls() {
  for (size_t taken = 0, end = sent_ + kWriteBytes; hasUnsent(); sent_ += taken) {
    if (sent_ >= end) return true;
    if (SSL_write_ex(tls_, unsent_.data() + sent_, unsent_.size() - sent_, &taken) == 0) return SSL_want_write(tls_);
  }
  return false;
}

// Takes all that OpenSSL has read from the kernel, since epoll would not report what is left there.
std::optional<std::string_view> Socket::readTls() {
  static std::vector<char> buffer(kReadBytes);
  size_t size = 0;
  do {
    if (size == buffer.size()) buffer.resize(2 * size);
    size_t taken = 0;
    if (SSL_read_ex(tls_, buffer.data() + size, buffer.size() - size, &taken) == 0) {
      if (size == 0 && SSL_get_error(tls_, 0) != SSL_ERROR_WANT_READ) return std::nullopt;
      break;
    }
    size += taken;
  } while (SSL_has_pending(tls_) == 1);
  if (hasUnsent() && !awaitsRoom_) flush();  // These bytes were waiting for the handshake.
  return std::string_view(buffer.data(), size);
}

std::optional<std::string_view> Socket::read() {
  if (tls_ != nullptr) return readTls();
  static std::array<char, kReadBytes> buffer;
  const ssize_t size = recv(descriptor_, buffer.data(), buffer.size(), 0);
  if (size > 0) return std::string_view(buffer.data(), size);
  if (size < 0 && errno == EAGAIN) return "";
  return std::nullopt;
}

void Socket::close() {
  SSL_free(std::exchange(tls_, nullptr));
  ERR_clear_error();  // An error left in OpenSSL's queue would be taken for the next connection's.
  if (descriptor_ >= 0) ::close(descriptor_);
  descriptor_ = -1;
}

void Socket::watch(int operation, uint32_t events) const {
  epoll_event interest{.events = events, .data = {.u32 = key_}};
  epoll_ctl(epoll_, operation, descriptor_, &interest);
}

}  // namespace load
