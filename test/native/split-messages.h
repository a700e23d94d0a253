#pragma once

#include "check.h"
#include "message-splitter.h"
#include "pieces.h"

namespace millrace {

/// All that a stream of messages says, which must not depend on how it was split.
struct Split {
  std::vector<Buffer> messages{};
  Fault fault = Fault::None;
  /// The start of a message that never ended.
  size_t heldBytes = 0;

  bool operator==(const Split&) const = default;
};

inline Split splitMessages(const Pieces& pieces, uint32_t messageLimit) {
  Budget budget;
  MessageSplitter splitter(messageLimit, budget);
  Split split;
  for (Bytes input : pieces) {
    for (;;) {
      const auto [message, fault] = splitter.next(input);
      if (fault != Fault::None) return {split.messages, fault};
      if (message.empty()) break;
      split.messages.push_back(copyOf(message));
    }
    check(input.empty() && budget.usedBytes == splitter.heldBytes());
    check(splitter.isInMessage() == (budget.usedBytes > 0));
  }
  split.heldBytes = budget.usedBytes;
  return split;
}

}  // namespace millrace
