#pragma once

#include <cstddef>
#include <cstdint>

namespace millrace {

/// Validated in JavaScript, and fixed for the life of the core.
struct Settings {
  /// How long output may wait for more to join it.
  uint32_t windowMs;
  /// One WebSocket message, frame headers included.
  uint32_t batchBytes;
  /// One protocol message.
  uint32_t messageBytes;
  uint32_t depth;
  /// The backlog at which one connection starts to skip conflatable messages, and at which it is stopped.
  size_t conflateBytes;
  size_t unsentBytes;
  /// All that connections hold together.
  size_t bufferedBytes;
  /// The smallest batch that is compressed, for connections that have agreed to it.
  size_t compressBytes = 0;
};

}  // namespace millrace
