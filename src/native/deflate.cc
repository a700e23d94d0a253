#include "deflate.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <utility>

namespace millrace {
namespace {

// What ends a sync flush. The sender leaves it out, and the receiver puts it back.
constexpr std::array<uint8_t, 4> kFlushTail{0x00, 0x00, 0xff, 0xff};
// Batches are small and repeat their names, so most of the saving comes at the lowest level.
constexpr int kLevel = 1;
constexpr int kMemoryLevel = 8;
// Beyond this much, batches are evidently not being shared.
constexpr size_t kRememberedBytes = size_t{512} * 1024;

}  // namespace

void Deflater::End::operator()(z_stream_s* stream) const {
  deflateEnd(stream);
  delete stream;
}

std::shared_ptr<Block> Deflater::frame(Opcode opcode, Bytes payload, uint8_t windowBits) {
  auto& stream = streams_[windowBits];
  if (!stream) {
    stream.reset(new z_stream{});
    deflateInit2(stream.get(), kLevel, Z_DEFLATED, -windowBits, kMemoryLevel, Z_DEFAULT_STRATEGY);
  }
  deflateReset(stream.get());

  // With room for no more than the payload, running out of room says that compressing does not pay.
  Buffer output(payload.size() + kFlushTail.size());
  stream->next_in = payload.data();
  stream->avail_in = payload.size();
  stream->next_out = output.data();
  stream->avail_out = output.size();
  const bool isSmaller = deflate(stream.get(), Z_SYNC_FLUSH) == Z_OK && stream->avail_out > 0;
  const Bytes body = isSmaller ? Bytes(output).first(stream->total_out - kFlushTail.size()) : payload;

  auto block = std::make_shared<Block>(budget_);
  block->add(FrameHeader(opcode, body.size(), isSmaller).bytes(), body);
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

void Inflater::End::operator()(z_stream_s* stream) const {
  inflateEnd(stream);
  delete stream;
}

Fault Inflater::inflate(Buffer& message, size_t limit) {
  if (!stream_) {
    stream_.reset(new z_stream{});
    inflateInit2(stream_.get(), -MAX_WBITS);
  }
  inflateReset(stream_.get());

  append(message, kFlushTail);
  stream_->next_in = message.data();
  stream_->avail_in = message.size();
  Buffer output;
  int status = Z_OK;
  while (status == Z_OK && stream_->total_out == output.size()) {
    output.resize(std::min(limit + 1, 4 * std::max(output.size(), message.size())));
    stream_->next_out = output.data() + stream_->total_out;
    stream_->avail_out = output.size() - stream_->total_out;
    status = ::inflate(stream_.get(), Z_SYNC_FLUSH);
    if (stream_->total_out > limit) return Fault::BatchTooLarge;
  }
  // Z_BUF_ERROR only says that there was nothing left to do.
  if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR) return Fault::BadFrame;
  output.resize(stream_->total_out);
  message = std::move(output);
  return Fault::None;
}

}  // namespace millrace
