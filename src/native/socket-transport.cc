#include "socket-transport.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#ifdef __linux__
#include <linux/sockios.h>
#endif

#include <array>
#include <cerrno>

namespace millrace {
namespace {

bool shouldTryLater() { return errno == EAGAIN || errno == EINTR || errno == ENOBUFS; }

ssize_t sendBoth(int descriptor, Bytes head, Bytes body) {
  std::array<iovec, 2> parts{{
      {const_cast<uint8_t*>(head.data()), head.size()},
      {const_cast<uint8_t*>(body.data()), body.size()},
  }};
  msghdr message{};
  message.msg_iov = parts.data();
  message.msg_iovlen = parts.size();
  return sendmsg(descriptor, &message, MSG_NOSIGNAL);
}

}  // namespace

size_t unsentBytesOf([[maybe_unused]] int descriptor) {
  int bytes = 0;
#if defined(SIOCOUTQNSD)
  if (ioctl(descriptor, SIOCOUTQNSD, &bytes) != 0) return 0;
#elif defined(SO_NWRITE)
  socklen_t size = sizeof bytes;
  if (getsockopt(descriptor, SOL_SOCKET, SO_NWRITE, &bytes, &size) != 0) return 0;
#endif
  return bytes;
}

SocketTransport::SocketTransport(uv_loop_t* loop, int descriptor, Bytes head, Handle connection, Listener& listener)
    : descriptor_(fcntl(descriptor, F_DUPFD_CLOEXEC, 0)),
      connection_(connection),
      listener_(listener),
      poll_(this, uv_poll_init, loop, descriptor_) {
  head_.add(head);
}

SocketTransport::~SocketTransport() {
  // libuv must stop polling a descriptor before it closes.
  poll_.close();
  if (descriptor_ >= 0) close(descriptor_);
}

std::optional<size_t> SocketTransport::read(MutableBytes into) {
  if (!head_.empty()) return head_.read(into);
  const ssize_t size = recv(descriptor_, into.data(), into.size(), 0);
  if (size > 0) return size;
  if (size < 0 && shouldTryLater()) return 0;
  return std::nullopt;
}

size_t SocketTransport::peek(MutableBytes into) const {
  if (!head_.empty()) return head_.peek(into);
  const ssize_t size = recv(descriptor_, into.data(), into.size(), MSG_PEEK);
  return size > 0 ? size : 0;
}

size_t SocketTransport::write(Bytes head, Bytes body) {
  const ssize_t size =
      head.empty() ? send(descriptor_, body.data(), body.size(), MSG_NOSIGNAL) : sendBoth(descriptor_, head, body);
  if (size >= 0) return size;
  // A broken socket swallows its output. It is a read that reports the end, after all that the peer sent before it.
  return shouldTryLater() ? 0 : head.size() + body.size();
}

void SocketTransport::watch(bool readable, bool writable) {
  if (readable && !head_.empty()) listener_.onReadable(connection_);
  const int events = (readable ? UV_READABLE : 0) | (writable ? UV_WRITABLE : 0);
  if (events == events_) return;
  events_ = events;
  uv_poll_start(poll_.get(), events, onPoll);
}

void SocketTransport::finish() { shutdown(descriptor_, SHUT_WR); }

void SocketTransport::onPoll(uv_poll_t* poll, int status, int events) {
  auto& self = *static_cast<SocketTransport*>(poll->data);
  if (status < 0) {
    // libuv has stopped the poll. Reading and writing find out what is wrong, and start it again if need be.
    self.events_ = 0;
    events = UV_READABLE | UV_WRITABLE;
  }
  if ((events & UV_READABLE) != 0) self.listener_.onReadable(self.connection_);
  if ((events & UV_WRITABLE) != 0) self.listener_.onWritable(self.connection_);
}

}  // namespace millrace
