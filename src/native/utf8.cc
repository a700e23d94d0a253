#include "utf8.h"

#include <cstring>

namespace millrace {
namespace {

template <typename Word>
Word load(const uint8_t* at) {
  Word word;
  std::memcpy(&word, at, sizeof word);
  return word;
}

// Reads whole words, the last overlapping the one before, so that short strings take no loop.
bool isAscii(Bytes text) {
  const uint8_t* data = text.data();
  const size_t size = text.size();
  uint64_t bits = 0;
  if (size >= 8) {
    bits = load<uint64_t>(data + size - 8);
    for (size_t at = 0; at + 8 < size; at += 8) bits |= load<uint64_t>(data + at);
  } else if (size >= 4) {
    bits = load<uint32_t>(data) | load<uint32_t>(data + size - 4);
  } else if (size > 0) {
    bits = data[0] | data[size / 2] | data[size - 1];
  }
  return (bits & 0x8080808080808080) == 0;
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
