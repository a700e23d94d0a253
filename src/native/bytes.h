#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

namespace millrace {

using Bytes = std::span<const uint8_t>;
using MutableBytes = std::span<uint8_t>;
using Buffer = std::vector<uint8_t>;

/// Removes up to `count` bytes from the front of `input`, and returns them.
template <typename Byte>
std::span<Byte> take(std::span<Byte>& input, uint64_t count) {
  const auto front = input.first(std::min<uint64_t>(count, input.size()));
  input = input.subspan(front.size());
  return front;
}

inline void append(Buffer& buffer, Bytes bytes) { buffer.insert(buffer.end(), bytes.begin(), bytes.end()); }

/// The word at any address, in the machine's byte order.
template <typename Word>
Word load(const uint8_t* at) {
  Word word;
  std::memcpy(&word, at, sizeof word);
  return word;
}

inline uint64_t bigEndian(Bytes bytes) {
  uint64_t value = 0;
  for (const uint8_t byte : bytes) value = value << 8 | byte;
  return value;
}

}  // namespace millrace
