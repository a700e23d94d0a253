#include "inbox.h"

#include <algorithm>
#include <utility>

namespace millrace {

void Inbox::addMessage(Notice kind, uint32_t detail, Handle connection, Bytes message) {
  size_t offset = reinterpret_cast<uintptr_t>(message.data()) - reinterpret_cast<uintptr_t>(bytes_.data());
  if (offset >= usedBytes_) {
    offset = usedBytes_;
    std::ranges::copy(message, bytes_.data() + offset);
    usedBytes_ += message.size();
  }
  write(kind, detail, connection, offset, message.size());
}

uint32_t Inbox::seal() {
  for (; hasPosts() && count_ < kCapacity; posted_.pop_front()) {
    const Post& post = posted_.front();
    write(post.kind, post.detail, post.connection, 0, post.size);
  }
  sealedBytes_ = usedBytes_;
  usedBytes_ = workBytes_ = 0;
  return std::exchange(count_, 0);
}

Bytes Inbox::pairAt(uint32_t index, Handle connection) const {
  constexpr uint32_t kMessageOfTwoFields = 2 << 8 | static_cast<uint32_t>(Notice::Message);
  const uint32_t* notice = &words_[kNoticeWords * index];
  if (notice[0] != kMessageOfTwoFields || notice[1] != connection) return {};
  return bytes_.subspan(notice[2], notice[3]);
}

void Inbox::write(Notice kind, uint32_t detail, Handle connection, size_t offset, size_t size) {
  uint32_t* notice = &words_[kNoticeWords * count_++];
  notice[0] = std::min<uint32_t>(detail, 0xffff) << 8 | static_cast<uint32_t>(kind);
  notice[1] = connection;
  notice[2] = offset;
  notice[3] = size;
}

}  // namespace millrace
