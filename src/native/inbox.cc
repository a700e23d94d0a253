#include "inbox.h"

#include <algorithm>
#include <utility>

#include "message.h"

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
  usedBytes_ = workBytes_ = 0;
  return std::exchange(count_, 0);
}

Bytes Inbox::eventAt(uint32_t index, Handle connection) const {
  constexpr uint32_t kMessageOfTwoFields = 2 << 8 | static_cast<uint32_t>(Notice::Message);
  const uint32_t* notice = &words_[kNoticeWords * index];
  if (notice[0] != kMessageOfTwoFields || notice[1] != connection) return {};
  const Bytes message = bytes_.subspan(notice[2], notice[3]);
  const size_t type = LengthPrefix::of(message).size;
  return message[type] == kEventType && isStringTag(message[type + 1]) ? message : Bytes();
}

void Inbox::write(Notice kind, uint32_t detail, Handle connection, size_t offset, size_t size) {
  uint32_t* notice = &words_[kNoticeWords * count_++];
  notice[0] = std::min<uint32_t>(detail, 0xffff) << 8 | static_cast<uint32_t>(kind);
  notice[1] = connection;
  notice[2] = offset;
  notice[3] = size;
}

}  // namespace millrace
