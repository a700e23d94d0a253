#include "split-messages.h"
#include "value-scanner.h"

using namespace millrace;

namespace {

constexpr uint32_t kDepth = 8;

void checkScan(const Buffer& fields) {
  const auto [flaw, values] = scanValues(fields, kDepth);
  check(values <= fields.size());
  if (flaw != Flaw::None || fields.empty()) return;

  // Sound values stay sound beside others and inside an array, and not with a byte missing.
  const Scan twice = scanValues(join({fields, fields}), kDepth);
  check(twice.flaw == Flaw::None && twice.values == 2 * values);
  const Buffer head{0xdc, static_cast<uint8_t>(values >> 8), static_cast<uint8_t>(values)};
  Buffer array = join({head, fields});
  const Scan wrapped = scanValues(array, kDepth + 1);
  check(wrapped.flaw == Flaw::None && wrapped.values == 1);
  array.pop_back();
  check(scanValues(copyOf(array), kDepth + 1).flaw == Flaw::Malformed);
}

}  // namespace

// The first byte picks a size of piece, and the rest is a run of messages.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  constexpr uint32_t kLimit = 300;
  if (size == 0) return 0;
  const Bytes stream(data + 1, size - 1);
  const Split whole = splitMessages({copyOf(stream)}, kLimit);
  check(splitMessages(piecesOf(stream, 1 + data[0] % 32), kLimit) == whole);

  Bytes rest = stream;
  for (const Buffer& message : whole.messages) {
    check(copyOf(take(rest, message.size())) == message && LengthPrefix::of(message).length <= kLimit);
    checkScan(copyOf(fieldsOf(message)));
  }
  check(whole.fault != Fault::None || rest.size() == whole.heldBytes);
  return 0;
}
