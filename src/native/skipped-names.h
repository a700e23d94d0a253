#pragma once

#include <string>
#include <string_view>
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
      const Bytes bytes = nameOf(take(messages, LengthPrefix::of(messages).messageBytes()));
      const std::string_view name(reinterpret_cast<const char*>(bytes.data()), bytes.size());
      if (names_.contains(name)) continue;
      names_.emplace(name);
      charge_.set(charge_.bytes() + kEntryBytes + name.size());
    }
  }

  /// Returns whether a run that is not conflatable is to be sent. A group's End is not, since the group may lack
  /// changes until the skipped ones are made up for. Later groups become part of that one.
  bool passes(RunKind kind) {
    if (kind == RunKind::End) withholdsEnd_ = true;
    return kind == RunKind::Plain || !withholdsEnd_;
  }

  [[nodiscard]] bool withholdsEnd() const { return withholdsEnd_; }
  [[nodiscard]] const auto& names() const { return names_; }
  [[nodiscard]] size_t heldBytes() const { return charge_.bytes(); }

 private:
  static constexpr size_t kEntryBytes = 80;

  // Nearly every name has been seen before, and is looked up without being copied.
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  std::unordered_set<std::string, Hash, std::equal_to<>> names_;
  bool withholdsEnd_ = false;
  Charge charge_;
};

}  // namespace millrace
