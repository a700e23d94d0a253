#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace load {

// `body` after its length in unsigned LEB128, as both Millrace and Protocol Buffers write it.
inline std::string delimited(const std::string& body) {
  std::string bytes;
  size_t rest = body.size();
  for (; rest >= 0x80; rest >>= 7U) bytes += static_cast<char>(rest | 0x80U);
  return bytes + static_cast<char>(rest) + body;
}

// Takes a delimited body off the front of `bytes`, if all of it is there.
inline std::optional<std::string_view> takeDelimited(std::string_view& bytes) {
  size_t length = 0;
  for (size_t index = 0; index < bytes.size() && index < 4; index++) {
    const auto byte = static_cast<uint8_t>(bytes[index]);
    length |= (byte & 0x7fU) << (7 * index);
    if (byte >= 0x80) continue;
    if (bytes.size() < index + 1 + length) break;
    const auto body = bytes.substr(index + 1, length);
    bytes.remove_prefix(index + 1 + length);
    return body;
  }
  return std::nullopt;
}

// A delimited field of Protocol Buffers, whose key is one byte.
inline std::string field(char key, const std::string& value) { return key + delimited(value); }

// Takes such a field off the front of `fields`, and returns its value.
inline std::string_view takeField(std::string_view& fields) {
  fields = fields.substr(1);
  return takeDelimited(fields).value_or("");
}

inline std::string bigEndian(uint64_t value, size_t width) {
  std::string bytes(width, 0);
  for (; width > 0; value >>= 8U) bytes[--width] = static_cast<char>(value);
  return bytes;
}

// `text` as a MessagePack string.
inline std::string packString(const std::string& text) {
  if (text.size() < 32) return static_cast<char>(0xa0 + text.size()) + text;
  if (text.size() < 0x100) return "\xd9" + bigEndian(text.size(), 1) + text;
  if (text.size() < 0x10000) return "\xda" + bigEndian(text.size(), 2) + text;
  return "\xdb" + bigEndian(text.size(), 4) + text;
}

inline uint64_t readBigEndian(std::string_view bytes) {
  uint64_t value = 0;
  for (const char byte : bytes) value = value << 8U | static_cast<uint8_t>(byte);
  return value;
}

}  // namespace load
