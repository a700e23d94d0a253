#include "utf8.h"

namespace millrace {
namespace {

constexpr uint64_t kHighBits = 0x8080808080808080;

// Reads whole words, the last overlapping the one before, so that short strings take no loop.
bool isAscii(Bytes text) {
  const uint8_t* data = text.data();
  const size_t size = text.size();
  uint64_t bits = 0;
  const auto pairAt = [data](size_t at) { return load<uint64_t>(data + at) | load<uint64_t>(data + at + 8); };
  if (size >= 32) {
    bits = pairAt(size - 32) | pairAt(size - 16);
    for (size_t at = 0; at + 32 < size && (bits & kHighBits) == 0; at += 32) bits |= pairAt(at) | pairAt(at + 16);
  } else if (size >= 16) {
    bits = pairAt(0) | pairAt(size - 16);
  } else if (size >= 8) {
    bits = load<uint64_t>(data) | load<uint64_t>(data + size - 8);
  } else if (size >= 4) {
    bits = load<uint32_t>(data) | load<uint32_t>(data + size - 4);
  } else if (size > 0) {
    bits = data[0] | data[size / 2] | data[size - 1];
  }
  return (bits & kHighBits) == 0;
}

}  // namespace

bool Utf8Validator::feed(Bytes text) {
  if (missing_ == 0 && isAscii(text)) return true;
  for (const uint8_t byte : text) {
    if (missing_ == 0) {
      if (byte >= 0x80 && !begin(byte)) return false;
      continue;
    }
    if (byte < lowest_ || byte > highest_) return false;
    missing_--;
    lowest_ = 0x80;
    highest_ = 0xbf;
  }
  return true;
}

bool Utf8Validator::begin(uint8_t lead) {
  if (lead < 0xc2 || lead > 0xf4) return false;
  missing_ = 1 + static_cast<int>(lead >= 0xe0) + static_cast<int>(lead >= 0xf0);
  if (lead == 0xe0) lowest_ = 0xa0;
  if (lead == 0xed) highest_ = 0x9f;
  if (lead == 0xf0) lowest_ = 0x90;
  if (lead == 0xf4) highest_ = 0x8f;
  return true;
}

bool isUtf8(Bytes text) {
  if (isAscii(text)) return true;
  Utf8Validator validator;
  return validator.feed(text) && validator.isAtBoundary();
}

}  // namespace millrace
