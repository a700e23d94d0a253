#pragma once

#include <cstdint>

namespace millrace {

/// Why a connection cannot go on. JavaScript names each one, by number, in core/faults.ts.
enum class Fault : uint8_t {
  None,
  BadFrame,
  BadUtf8,
  BatchTooLarge,
  TextMessage,
  BadLength,
  MessageTooLarge,
  CutMessage,
  SlowReader,
  OverBudget,
};

}  // namespace millrace
