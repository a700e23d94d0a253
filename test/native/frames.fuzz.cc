#include "parse-frames.h"

using namespace millrace;

// The first byte picks a size of piece, and the rest is a client's stream.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  constexpr uint32_t kLimit = 300;
  if (size == 0) return 0;
  const Bytes stream(data + 1, size - 1);
  const Parsed whole = parseFrames({copyOf(stream)}, kLimit);
  check(parseFrames(piecesOf(stream, 1 + data[0] % 32), kLimit) == whole);

  Buffer again;
  for (const auto& [opcode, payload] : whole.messages) {
    check(opcode != Opcode::Text || isUtf8(payload));
    check(opcode != Opcode::Ping || payload.size() <= 125);
    append(again, clientFrame(0x80 | static_cast<uint8_t>(opcode), payload));
  }
  check(parseFrames({again}, 2 * kLimit) == Parsed{whole.messages});
  return 0;
}
