#include "zlib-streams.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>

namespace millrace {
namespace {

constexpr int kMemoryLevel = 8;

}  // namespace

/// Each stream is set up on first use. Until then its `state` is null, and ending it does nothing.
struct ZlibStreams::State {
  /// By window size.
  std::array<z_stream, MAX_WBITS + 1> deflating{};
  z_stream inflating{};
};

ZlibStreams::ZlibStreams() : state_(std::make_unique<State>()) {}

ZlibStreams::~ZlibStreams() {
  for (z_stream& stream : state_->deflating) deflateEnd(&stream);
  inflateEnd(&state_->inflating);
}

std::optional<size_t> ZlibStreams::deflate(Bytes input, MutableBytes output, uint8_t windowBits) {
  z_stream& stream = state_->deflating[windowBits];
  if (stream.state == nullptr) deflateInit2(&stream, kLevel, Z_DEFLATED, -windowBits, kMemoryLevel, Z_DEFAULT_STRATEGY);
  deflateReset(&stream);

  stream.next_in = input.data();
  stream.avail_in = input.size();
  stream.next_out = output.data();
  stream.avail_out = output.size();
  if (::deflate(&stream, Z_SYNC_FLUSH) != Z_OK || stream.avail_out == 0) return std::nullopt;
  return stream.total_out;
}

Fault ZlibStreams::inflate(Bytes input, Buffer& output, size_t limit) {
  z_stream& stream = state_->inflating;
  if (stream.state == nullptr) inflateInit2(&stream, -MAX_WBITS);
  inflateReset(&stream);

  stream.next_in = input.data();
  stream.avail_in = input.size();
  int status = Z_OK;
  while (status == Z_OK && stream.total_out == output.size()) {
    output.resize(std::min(limit + 1, 4 * std::max(output.size(), input.size())));
    stream.next_out = output.data() + stream.total_out;
    stream.avail_out = output.size() - stream.total_out;
    status = ::inflate(&stream, Z_SYNC_FLUSH);
    if (stream.total_out > limit) return Fault::BatchTooLarge;
  }
  // Z_BUF_ERROR only says that there was nothing left to do.
  if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR) return Fault::BadFrame;
  output.resize(stream.total_out);
  return Fault::None;
}

}  // namespace millrace
