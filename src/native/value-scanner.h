#pragma once

#include "bytes.h"

namespace millrace {

/// What keeps bytes from being plain MessagePack. JavaScript names each one, by number, in core/faults.ts.
enum class Flaw : uint8_t { None, Malformed, TooDeep, KeyNotString, ProtoKey, BadUtf8, Extension, BadTimestamp };

struct Scan {
  Flaw flaw = Flaw::None;
  /// How many sound values came before the end, or before the flaw.
  uint32_t values = 0;
};

/// Checks, without decoding them, that `bytes` are a run of values which any client can safely decode: string keys
/// other than `__proto__`, valid UTF-8, no extension but a timestamp that fits a JavaScript Date, and at most
/// `depthLimit` containers inside one another. Takes time in proportion to `bytes`, whatever lengths they claim.
[[nodiscard]] Scan scanValues(Bytes bytes, uint32_t depthLimit);

}  // namespace millrace
