#pragma once

#include "budget.h"
#include "bytes.h"
#include "deflate.h"

namespace millrace {

/// What a connection with compression holds between reads. One small read can inflate to megabytes, so an inflated
/// message is handed out a read's worth at a time, within each turn's budget, while what came after it waits.
class DeflatedInput {
 public:
  explicit DeflatedInput(Budget& budget) : charge_(budget) {}

  /// Adds a piece of a compressed message. No inflated one may be left.
  void add(Bytes piece) {
    append(message_, piece);
    account();
  }

  /// Ends the compressed message. What it holds is then in `inflated`.
  [[nodiscard]] Fault inflate(Inflater& inflater, size_t limit) {
    const Fault fault = inflater.inflate(message_, limit);
    if (fault == Fault::None) inflated = message_;
    account();
    return fault;
  }

  /// Keeps input that cannot be parsed before `inflated` is used up. None may be `waiting` yet.
  void hold(Bytes input) {
    held_.assign(input.begin(), input.end());
    waiting = held_;
    account();
  }

  /// Each frees its bytes, once they are used up.
  void releaseInflated() {
    message_ = Buffer();
    account();
  }

  void releaseWaiting() {
    held_ = Buffer();
    account();
  }

  [[nodiscard]] bool hasWork() const { return !inflated.empty() || !waiting.empty(); }
  [[nodiscard]] size_t heldBytes() const { return charge_.bytes(); }

  // The connection consumes these from the front.
  Bytes inflated;
  MutableBytes waiting;

 private:
  void account() { charge_.set(message_.size() + held_.size()); }

  Buffer message_;
  Buffer held_;
  Charge charge_;
};

}  // namespace millrace
