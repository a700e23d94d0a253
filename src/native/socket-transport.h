#pragma once

#include <uv.h>

#include "transport.h"
#include "uv-handle.h"

namespace millrace {

/// What the kernel has queued for a TCP socket and not yet sent, or 0 where it cannot tell. macOS also counts what
/// has been sent and not yet acknowledged.
size_t unsentBytesOf(int descriptor);

/// A non-blocking socket that the core polls on Node's loop.
class SocketTransport final : public Transport {
 public:
  /// Takes a duplicate of `descriptor`, whose first bytes, `head`, were read already. Check `isOpen` afterwards.
  SocketTransport(uv_loop_t* loop, int descriptor, Bytes head, Handle connection, Listener& listener);
  ~SocketTransport() override;

  [[nodiscard]] bool isOpen() const override { return poll_.get() != nullptr; }

  std::optional<size_t> read(MutableBytes into) override;
  [[nodiscard]] size_t peek(MutableBytes into) const override;
  size_t write(Bytes head, Bytes body) override;
  void watch(bool readable, bool writable) override;
  void finish() override;
  [[nodiscard]] size_t unsentBytes() const override { return unsentBytesOf(descriptor_); }

 private:
  static void onPoll(uv_poll_t* poll, int status, int events);

  int descriptor_;
  int events_ = 0;
  Handle connection_;
  Listener& listener_;
  UvHandle<uv_poll_t> poll_;
  FedBytes head_;
};

}  // namespace millrace
