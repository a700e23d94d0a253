#pragma once

#include <memory>

#include "backlog.h"
#include "budget.h"
#include "bytes.h"

namespace millrace {

/// Bytes of the arena, by their place in everything that it has ever held.
struct Range {
  uint64_t begin = 0;
  uint64_t end = 0;

  [[nodiscard]] size_t size() const { return end - begin; }
  bool operator==(const Range&) const = default;
};

/// The messages waiting for a flush, each stored once however many connections get it.
class Arena {
 public:
  explicit Arena(Budget& budget) : budget_(budget) {}

  [[nodiscard]] size_t size() const { return bytes_.size(); }
  [[nodiscard]] uint64_t end() const { return begin_ + bytes_.size(); }

  Range add(Bytes message) {
    append(bytes_, message);
    return {end() - message.size(), end()};
  }

  /// Valid until the arena next changes.
  [[nodiscard]] Bytes operator[](Range range) const { return {bytes_.data() + (range.begin - begin_), range.size()}; }

  /// `head` and the bytes of `ranges`, in one piece. Valid until the next call.
  [[nodiscard]] Bytes gather(Bytes head, std::span<const Range> ranges);

  /// A copy of `head` and `range` that outlives the arena's own. Consecutive callers with the same frame share it.
  [[nodiscard]] std::shared_ptr<Block> share(Bytes head, Range range);

  /// Forgets what lies before `position`. No outbox may still hold a range there.
  void discardBefore(uint64_t position);

 private:
  Budget& budget_;
  Buffer bytes_;
  uint64_t begin_ = 0;
  Buffer gathered_;
  Range sharedRange_;
  std::weak_ptr<Block> shared_;
};

}  // namespace millrace
