#include "arena.h"

namespace millrace {
namespace {

// Steady load stays below this, and so never allocates. Only a huge message leaves more behind.
constexpr size_t kRetainedBytes = size_t{8} * 1024 * 1024;

}  // namespace

Bytes Arena::gather(Bytes head, std::span<const Range> ranges) {
  gathered_.clear();
  append(gathered_, head);
  for (const Range range : ranges) append(gathered_, (*this)[range]);
  return gathered_;
}

std::shared_ptr<Block> Arena::share(Bytes head, Range range) {
  std::shared_ptr<Block> block = shared_.lock();
  if (block && sharedRange_ == range && block->bytes().size() == head.size() + range.size()) return block;
  block = std::make_shared<Block>(budget_);
  block->add(head, (*this)[range]);
  sharedRange_ = range;
  shared_ = block;
  return block;
}

void Arena::discardBefore(uint64_t position) {
  bytes_.erase(bytes_.begin(), bytes_.begin() + static_cast<ptrdiff_t>(position - begin_));
  begin_ = position;
  if (bytes_.capacity() > kRetainedBytes && bytes_.size() < kRetainedBytes / 4) bytes_.shrink_to_fit();
  if (gathered_.capacity() > kRetainedBytes) gathered_ = Buffer();
}

}  // namespace millrace
