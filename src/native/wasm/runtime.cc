// Replaces the parts of the C and C++ libraries that would need WASI, or that are slow in WebAssembly.

#include <cstdlib>

#include "../bytes.h"
#include "imports.h"

// These names are the libraries' own.
// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" {

// Growing the memory detaches JavaScript's views of it, so JavaScript does the growing.
void* sbrk(intptr_t bytes) { return extendHeap(bytes); }

void abort_message(const char* format, ...) { fail(format); }

// The library's compares a byte at a time.
int memcmp(const void* left, const void* right, size_t size) {
  using millrace::load;
  const auto* these = static_cast<const uint8_t*>(left);
  const auto* those = static_cast<const uint8_t*>(right);
  size_t at = 0;
  while (at + 8 <= size && load<uint64_t>(these + at) == load<uint64_t>(those + at)) at += 8;
  while (at < size && these[at] == those[at]) at++;
  return at == size ? 0 : these[at] - those[at];
}
}

#ifdef _LIBCPP_VERSION
void std::__libcpp_verbose_abort(const char* format, ...) { fail(format); }
#endif
// NOLINTEND(bugprone-reserved-identifier)
