#pragma once

#include <napi.h>

#include <span>

namespace millrace {

/// The elements of a JavaScript typed array, without a copy. They are valid for as long as the array lives.
template <typename T>
std::span<T> spanOf(Napi::Value value) {
  auto array = value.As<Napi::TypedArrayOf<T>>();
  return {array.Data(), array.ElementLength()};
}

}  // namespace millrace
