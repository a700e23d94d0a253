#pragma once

#include "bytes.h"

namespace millrace {

/// Validates UTF-8 that arrives in pieces, and fails at the first byte that no valid text could have there.
class Utf8Validator {
 public:
  [[nodiscard]] bool feed(Bytes text);
  [[nodiscard]] bool isAtBoundary() const { return missing_ == 0; }

 private:
  [[nodiscard]] bool begin(uint8_t lead);

  uint8_t missing_ = 0;
  // The range of the next continuation byte. Narrowing it rules out overlong forms, surrogates and values past
  // U+10FFFF.
  uint8_t lowest_ = 0x80;
  uint8_t highest_ = 0xbf;
};

[[nodiscard]] bool isUtf8(Bytes text);

}  // namespace millrace
