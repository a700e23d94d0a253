#pragma once

#include <array>

#include "bytes.h"

namespace millrace {

enum class Opcode : uint8_t { Continuation = 0, Text = 1, Binary = 2, Close = 8, Ping = 9, Pong = 10 };

/// In the first byte of a message's first frame (RFC 7692).
constexpr uint8_t kCompressedBit = 0x40;

/// The header of a final, unmasked frame (RFC 6455, section 5.2). A default one is empty, for links without frames.
class FrameHeader {
 public:
  FrameHeader() = default;

  FrameHeader(Opcode opcode, size_t payloadBytes, bool isCompressed = false) : size_(2) {
    bytes_[0] = 0x80 | (isCompressed ? kCompressedBit : 0) | static_cast<uint8_t>(opcode);
    if (payloadBytes < 126) {
      bytes_[1] = payloadBytes;
      return;
    }
    const bool isShort = payloadBytes <= 0xffff;
    bytes_[1] = isShort ? 126 : 127;
    size_ = isShort ? 4 : 10;
    for (size_t at = size_ - 1; at >= 2; at--, payloadBytes >>= 8) bytes_[at] = payloadBytes & 0xff;
  }

  [[nodiscard]] Bytes bytes() const { return {bytes_.data(), size_}; }

 private:
  std::array<uint8_t, 10> bytes_{};
  uint8_t size_ = 0;
};

}  // namespace millrace
