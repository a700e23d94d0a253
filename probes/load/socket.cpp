#include "socket.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <system_error>

namespace load {

Socket::Socket(int epoll, uint32_t key, uint16_t port)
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
}

void Socket::send(std::string bytes) {
  if (awaitsRoom_) {
    unsent_ += bytes;
    return;
  }
  unsent_ = std::move(bytes);
  sent_ = 0;
  flush();
}

void Socket::flush() {
  // A broken connection is noticed by `read`.
  const ssize_t taken = ::send(descriptor_, unsent_.data() + sent_, unsent_.size() - sent_, MSG_NOSIGNAL);
  if (taken > 0) sent_ += taken;
  if (awaitsRoom_ == (sent_ < unsent_.size())) return;
  awaitsRoom_ = !awaitsRoom_;
  watch(EPOLL_CTL_MOD, awaitsRoom_ ? EPOLLIN | EPOLLOUT : EPOLLIN);
}

std::optional<std::string_view> Socket::read() {
  static std::array<char, size_t{256} * 1024> buffer;
  const ssize_t size = recv(descriptor_, buffer.data(), buffer.size(), 0);
  if (size > 0) return std::string_view(buffer.data(), size);
  if (size < 0 && errno == EAGAIN) return "";
  return std::nullopt;
}

void Socket::close() {
  if (descriptor_ >= 0) ::close(descriptor_);
  descriptor_ = -1;
}

void Socket::watch(int operation, uint32_t events) const {
  epoll_event interest{.events = events, .data = {.u32 = key_}};
  epoll_ctl(epoll_, operation, descriptor_, &interest);
}

}  // namespace load
