#pragma once

#include "inbox.h"
#include "transport.h"

namespace millrace {

/// The core's end of a stream that JavaScript keeps, such as the in-process client. Backpressure works
/// as on a socket: JavaScript collects output only when its stream has room, and feeds input only when asked.
class HostedTransport final : public Transport {
 public:
  HostedTransport(Handle connection, Listener& listener, Inbox& inbox, Budget& budget)
      : connection_(connection), listener_(listener), inbox_(inbox), budget_(budget), inputCharge_(budget) {}

  void feed(Bytes bytes);
  [[nodiscard]] size_t unreadBytes() const { return input_.size(); }
  /// The stream has no more to give.
  void hangUp();
  /// Whole frames or, without framing, whole messages. Null if there are none. Other connections may give the same
  /// block.
  [[nodiscard]] std::shared_ptr<Block> collect();

  [[nodiscard]] bool isHosted() const override { return true; }
  std::optional<size_t> read(MutableBytes into) override;
  [[nodiscard]] size_t peek(MutableBytes into) const override { return input_.peek(into); }
  size_t write(Bytes head, Bytes body) override;
  size_t writeBlock(const std::shared_ptr<Block>& block) override;
  void watch(bool readable, bool writable) override;
  void finish() override;
  [[nodiscard]] size_t heldBytes() const override;
  void dropInput() override;

 private:
  [[nodiscard]] size_t outputBytes() const { return output_ ? output_->bytes().size() : 0; }
  void announce();
  /// Announces output of that size, and returns whether it may join what waits to be collected.
  bool admits(size_t bytes);

  Handle connection_;
  Listener& listener_;
  Inbox& inbox_;
  Budget& budget_;
  FedBytes input_;
  Charge inputCharge_;
  std::shared_ptr<Block> output_;
  /// The last output that was collected, if it is large. Keeping it makes it count towards the budget for as long as
  /// the stream may hold a copy.
  std::shared_ptr<Block> collected_;
  bool isOutputShared_ = false;
  /// Whether JavaScript knows that there is something to collect.
  bool isAnnounced_ = false;
  bool isCollecting_ = false;
  bool hasHungUp_ = false;
};

}  // namespace millrace
