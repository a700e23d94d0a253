#pragma once

#include "inbox.h"
#include "transport.h"

namespace millrace {

/// The core's end of a stream that JavaScript keeps, such as the in-process client. Backpressure works
/// as on a socket: JavaScript collects output only when its stream has room, and feeds input only when asked.
class HostedTransport final : public Transport {
 public:
  HostedTransport(Handle connection, Listener& listener, Inbox& inbox, Budget& budget)
      : connection_(connection), listener_(listener), inbox_(inbox), inputCharge_(budget), outputCharge_(budget) {}

  void feed(Bytes bytes);
  [[nodiscard]] size_t unreadBytes() const { return input_.size(); }
  /// The stream has no more to give.
  void hangUp();
  /// Whole frames or, without framing, whole messages.
  [[nodiscard]] Buffer collect();

  [[nodiscard]] bool isHosted() const override { return true; }
  std::optional<size_t> read(MutableBytes into) override;
  [[nodiscard]] size_t peek(MutableBytes into) const override { return input_.peek(into); }
  size_t write(Bytes head, Bytes body) override;
  void watch(bool readable, bool writable) override;
  void finish() override;
  [[nodiscard]] size_t heldBytes() const override { return inputCharge_.bytes() + outputCharge_.bytes(); }
  void dropInput() override;

 private:
  Handle connection_;
  Listener& listener_;
  Inbox& inbox_;
  FedBytes input_;
  Buffer output_;
  Charge inputCharge_;
  Charge outputCharge_;
  /// Whether JavaScript knows that there is something to collect.
  bool isAnnounced_ = false;
  bool isCollecting_ = false;
  bool hasHungUp_ = false;
};

}  // namespace millrace
