#include "deflate.h"

#include <algorithm>
#include <utility>

namespace millrace {
namespace {

// Beyond this much, batches are evidently not being shared.
constexpr size_t kRememberedBytes = size_t{512} * 1024;

}  // namespace

std::shared_ptr<Block> Deflater::frame(Opcode opcode, Bytes payload, uint8_t windowBits) {
  // With room for no more than the payload, running out of room says that compressing does not pay.
  Buffer output(payload.size() + kFlushTail.size());
  const std::optional<size_t> size = zlib_.deflate(payload, output, windowBits);
  const Bytes body = size ? Bytes(output).first(*size - kFlushTail.size()) : payload;

  auto block = std::make_shared<Block>(budget_);
  block->add(FrameHeader(opcode, body.size(), size.has_value()).bytes(), body);
  return block;
}

std::shared_ptr<Block> Deflater::batchFrame(Arena& arena, std::span<const Range> ranges, uint8_t windowBits) {
  if (batchesBytes_ > kRememberedBytes && batches_.size() > 1) forgetBatches();
  uint64_t hash = windowBits;
  for (const Range range : ranges) hash = ((hash * 1'000'003) ^ range.begin) * 1'000'003 ^ range.end;

  Batch& batch = batches_[hash];
  if (batch.windowBits != windowBits || !std::ranges::equal(batch.ranges, ranges)) {
    const Bytes payload = ranges.size() == 1 ? arena[ranges[0]] : arena.gather({}, ranges);
    batch = {{ranges.begin(), ranges.end()}, windowBits, frame(Opcode::Binary, payload, windowBits)};
    batchesBytes_ += batch.frame->bytes().size() + ranges.size_bytes();
  }
  return batch.frame;
}

void Deflater::forgetBatches() {
  if (!batches_.empty()) batches_.clear();
  batchesBytes_ = 0;
}

Fault Inflater::inflate(Buffer& message, size_t limit) {
  append(message, kFlushTail);
  Buffer output;
  const Fault fault = zlib_.inflate(message, output, limit);
  if (fault == Fault::None) message = std::move(output);
  return fault;
}

}  // namespace millrace
