#include "../zlib-streams.h"

#include "imports.h"

namespace millrace {

/// `node:zlib` makes a stream for each call.
struct ZlibStreams::State {};

ZlibStreams::ZlibStreams() = default;
ZlibStreams::~ZlibStreams() = default;

std::optional<size_t> ZlibStreams::deflate(Bytes input, MutableBytes output, uint8_t windowBits) {
  const size_t size = zlibDeflate(input.data(), input.size(), output.data(), output.size(), kLevel, windowBits);
  return size == 0 ? std::nullopt : std::optional(size);
}

Fault ZlibStreams::inflate(Bytes input, Buffer& output, size_t limit) {
  const ptrdiff_t size = zlibInflate(input.data(), input.size(), limit);
  if (size < 0) return Fault::BadFrame;
  if (static_cast<size_t>(size) > limit) return Fault::BatchTooLarge;
  output.resize(size);
  takeInflated(output.data());
  return Fault::None;
}

}  // namespace millrace
