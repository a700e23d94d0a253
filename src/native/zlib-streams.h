#pragma once

// All that the core needs of zlib. zlib-streams.cc calls the library, and wasm/zlib-streams.cc calls `node:zlib`.

#include <array>
#include <memory>
#include <optional>

#include "bytes.h"
#include "fault.h"

namespace millrace {

/// What ends a sync flush. The sender leaves it out, and the receiver puts it back.
inline constexpr std::array<uint8_t, 4> kFlushTail{0x00, 0x00, 0xff, 0xff};

class ZlibStreams {
 public:
  /// Batches are small and repeat their names, so most of the saving comes at the lowest level.
  static constexpr int kLevel = 1;

  ZlibStreams();
  ~ZlibStreams();

  /// Compresses `input` up to a sync flush. Returns the bytes written, or nothing if they would fill all of `output`.
  [[nodiscard]] std::optional<size_t> deflate(Bytes input, MutableBytes output, uint8_t windowBits);

  /// Fills the empty `output` with what `input` holds. Stops as soon as that passes `limit` bytes.
  [[nodiscard]] Fault inflate(Bytes input, Buffer& output, size_t limit);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace millrace
