#pragma once

#include <array>

#include "bytes.h"

namespace millrace {

/// The length that starts every protocol message: unsigned LEB128 of at most four bytes.
struct LengthPrefix {
  static constexpr size_t kLongest = 4;

  /// The size of the prefix itself, or 0 if the bytes held no whole prefix.
  uint32_t size = 0;
  /// The size of the type and fields that follow.
  uint32_t length = 0;

  static LengthPrefix of(Bytes message) {
    uint32_t length = 0;
    for (uint32_t at = 0; at < std::min(message.size(), kLongest); at++) {
      length |= static_cast<uint32_t>(message[at] & 0x7f) << (7 * at);
      if (message[at] < 0x80) return {at + 1, length};
    }
    return {};
  }

  [[nodiscard]] size_t messageBytes() const { return size + length; }
};

/// The whole messages that enclose a group of changes. Their types are mirrored in protocol/messages.ts.
inline constexpr std::array<uint8_t, 2> kBeginMessage{1, 0x0e};
inline constexpr std::array<uint8_t, 2> kEndMessage{1, 0x0f};

/// The type of a plain event, whose two fields are a name and a value. Mirrored in protocol/messages.ts.
inline constexpr uint8_t kEventType = 0x10;

inline bool isStringTag(uint8_t tag) { return (tag & 0xe0) == 0xa0 || (tag >= 0xd9 && tag <= 0xdb); }

/// What a run of messages means to a connection that is behind.
enum class RunKind : uint8_t { Plain, Conflatable, Begin, End };

/// How many messages a run of whole ones holds.
inline size_t countMessages(Bytes messages) {
  size_t count = 0;
  for (; !messages.empty(); count++) take(messages, std::max<size_t>(1, LengthPrefix::of(messages).messageBytes()));
  return count;
}

/// The fields of one whole message.
inline Bytes fieldsOf(Bytes message) { return message.subspan(LengthPrefix::of(message).size + 1); }

/// The text of the first field of one whole message, which must be a string.
inline Bytes nameOf(Bytes message) {
  Bytes fields = fieldsOf(message);
  const uint8_t tag = take(fields, 1)[0];
  const uint64_t length = tag < 0xc0 ? tag & 0x1f : bigEndian(take(fields, 1 << (tag - 0xd9)));
  return take(fields, length);
}

}  // namespace millrace
