#include "message-splitter.h"

namespace millrace {

MessageSplitter::Result MessageSplitter::next(Bytes& input) {
  if (wasCarriedReturned_) clear();
  if (carried_.empty()) {
    if (input.empty()) return {};
    const auto prefix = LengthPrefix::of(input);
    if (isAllowed(prefix) && prefix.messageBytes() <= input.size()) return {take(input, prefix.messageBytes())};
  }
  return nextCarried(input);
}

MessageSplitter::Result MessageSplitter::nextCarried(Bytes& input) {
  auto prefix = LengthPrefix::of(carried_);
  while (prefix.size == 0) {
    if (carried_.size() == LengthPrefix::kLongest) return {.fault = Fault::BadLength};
    if (input.empty()) return {};
    prefix = LengthPrefix::of(accumulate(take(input, 1)));
  }
  if (!isAllowed(prefix)) return {.fault = prefix.length == 0 ? Fault::BadLength : Fault::MessageTooLarge};

  accumulate(take(input, prefix.messageBytes() - carried_.size()));
  if (carried_.size() < prefix.messageBytes()) return {};
  wasCarriedReturned_ = true;
  return {carried_};
}

Bytes MessageSplitter::accumulate(Bytes input) {
  append(carried_, input);
  charge_.set(carried_.size());
  return carried_;
}

void MessageSplitter::clear() {
  carried_ = Buffer();
  charge_.set(0);
  wasCarriedReturned_ = false;
}

}  // namespace millrace
