#pragma once

// The functions that the module imports. core/portable-module.ts supplies them.

#include <cstddef>
#include <cstdint>

extern "C" {

void wakeLoop();
double nowMs();

/// Extends the heap by `bytes`, and returns where it ended before. It does not return if there is no more memory.
void* extendHeap(size_t bytes);
/// Reports a failed check of the standard library.
[[noreturn]] void fail(const char* message);

/// Returns the bytes written to `output`, or 0 if they would fill all of it.
size_t zlibDeflate(const uint8_t* input, size_t inputBytes, uint8_t* output, size_t outputBytes, int level,
                   int windowBits);
/// Returns the size of what `input` holds, `limit + 1` if that is larger, or -1 if it is malformed. After a size within
/// the limit, `takeInflated` copies those bytes.
ptrdiff_t zlibInflate(const uint8_t* input, size_t inputBytes, size_t limit);
void takeInflated(uint8_t* output);
}
