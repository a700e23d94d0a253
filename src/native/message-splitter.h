#pragma once

#include "budget.h"
#include "bytes.h"
#include "fault.h"
#include "message.h"

namespace millrace {

/// Cuts a stream into messages. One that arrives in a single piece is never copied; the start of any other is carried
/// over, in memory that grows with what has arrived and not with what was announced.
class MessageSplitter {
 public:
  struct Result {
    /// A whole message, valid until the next call, or empty if `input` was used up first.
    Bytes message{};
    Fault fault = Fault::None;
  };

  MessageSplitter(uint32_t messageLimit, Budget& budget) : messageLimit_(messageLimit), charge_(budget) {}

  /// Consumes `input` up to the end of the next length-prefixed message. Call it until it gives no message.
  [[nodiscard]] Result next(Bytes& input);

  /// For messages that have no prefix: adds `input` to the one under way, and returns all of it so far.
  Bytes accumulate(Bytes input);

  [[nodiscard]] bool isInMessage() const { return !carried_.empty(); }
  [[nodiscard]] size_t heldBytes() const { return charge_.bytes(); }
  void clear();

 private:
  [[nodiscard]] Result nextCarried(Bytes& input);
  [[nodiscard]] bool isAllowed(LengthPrefix prefix) const {
    return prefix.length > 0 && prefix.length <= messageLimit_;
  }

  uint32_t messageLimit_;
  bool wasCarriedReturned_ = false;
  Buffer carried_;
  Charge charge_;
};

}  // namespace millrace
