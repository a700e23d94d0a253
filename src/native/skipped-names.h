#pragma once

#include <string>
#include <unordered_set>

#include "budget.h"
#include "message.h"

namespace millrace {

/// The names of the messages that a slow connection was spared, so that it can be sent their latest state instead.
class SkippedNames {
 public:
  explicit SkippedNames(Budget& budget) : charge_(budget) {}

  /// `messages` is a run of whole messages whose first field is a name.
  void note(Bytes messages) {
    while (!messages.empty()) {
      const Bytes name = nameOf(take(messages, LengthPrefix::of(messages).messageBytes()));
      if (names_.emplace(name.begin(), name.end()).second) charge_.set(charge_.bytes() + kEntryBytes + name.size());
    }
  }

  [[nodiscard]] const std::unordered_set<std::string>& names() const { return names_; }
  [[nodiscard]] size_t heldBytes() const { return charge_.bytes(); }

 private:
  static constexpr size_t kEntryBytes = 48;

  std::unordered_set<std::string> names_;
  Charge charge_;
};

}  // namespace millrace
