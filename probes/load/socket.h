#pragma once

#include <openssl/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace load {

// A non-blocking connection to loopback, over TCP or TLS, registered with an epoll instance under `key`.
class Socket {
 public:
  Socket(int epoll, uint32_t key, uint16_t port, bool usesTls);
  ~Socket() { close(); }
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;

  // What the kernel does not take at once is kept for `flush`.
  void send(std::string bytes);
  void flush();

  // The bytes are valid until any socket reads again. Gives nothing once the server has closed the connection.
  std::optional<std::string_view> read();
  void close();

 private:
  bool hasUnsent() const { return sent_ < unsent_.size(); }
  // These two return whether the kernel's buffer is full.
  bool writePlain();
  bool writeTls();
  std::optional<std::string_view> readTls();
  void watch(int operation, uint32_t events) const;

  int epoll_;
  uint32_t key_;
  int descriptor_;
  SSL* tls_ = nullptr;
  std::string unsent_;
  size_t sent_ = 0;  // Of `unsent_`.
  bool awaitsRoom_ = false;
};

}  // namespace load
