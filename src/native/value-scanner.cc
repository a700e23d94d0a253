#include "value-scanner.h"

#include <algorithm>
#include <string_view>

#include "message.h"
#include "utf8.h"

namespace millrace {
namespace {

constexpr std::string_view kProto = "__proto__";
constexpr uint8_t kTimestampType = 0xff;
constexpr int64_t kLastDateSecond = 8'640'000'000'000;
constexpr uint64_t kNanosecondsPerSecond = 1'000'000'000;

bool isTimestamp(Bytes data) {
  if (data.size() == 4) return true;
  if (data.size() == 8) return bigEndian(data) >> 34 < kNanosecondsPerSecond;
  if (data.size() != 12) return false;
  const uint64_t nanoseconds = bigEndian(data.first(4));
  const auto seconds = static_cast<int64_t>(bigEndian(data.last(8)));
  return nanoseconds < kNanosecondsPerSecond && seconds >= -kLastDateSecond &&
         (seconds < kLastDateSecond || (seconds == kLastDateSecond && nanoseconds == 0));
}

/// Each method consumes what it names and returns true, or notes the flaw and returns false.
class Scanner {
 public:
  explicit Scanner(Bytes bytes) : at_(bytes.data()), end_(bytes.data() + bytes.size()) {}

  Scan run(uint32_t depthLimit) {
    uint32_t values = 0;
    while (at_ != end_ && value(depthLimit)) values++;
    return {flaw_, values};
  }

 private:
  // Recursion is bounded by the depth limit.
  // NOLINTBEGIN(misc-no-recursion)
  bool value(uint32_t depthLeft) {
    if (at_ == end_) return fail(Flaw::Malformed);
    const uint8_t tag = *at_++;
    if (tag < 0x80 || tag >= 0xe0) return true;
    if (isStringTag(tag)) return string(tag);
    if (tag < 0x90) return map(tag & 0x0f, depthLeft);
    if (tag < 0xa0) return array(tag & 0x0f, depthLeft);

    if (tag == 0xc1) return fail(Flaw::Malformed);
    if (tag <= 0xc3) return true;                                             // nil, false, true
    if (tag <= 0xc6) return length(1 << (tag - 0xc4)) && bytes(length_);      // bin
    if (tag <= 0xc9) return length(1 << (tag - 0xc7)) && extension(length_);  // ext
    if (tag <= 0xcb) return bytes(4 << (tag - 0xca));                         // float
    if (tag <= 0xd3) return bytes(1 << (tag & 3));                            // uint, int
    if (tag <= 0xd8) return extension(1 << (tag - 0xd4));                     // fixext
    if (tag <= 0xdd) return length(2 << (tag - 0xdc)) && array(length_, depthLeft);
    return length(2 << (tag - 0xde)) && map(length_, depthLeft);
  }

  bool array(uint64_t items, uint32_t depthLeft) {
    if (depthLeft == 0) return fail(Flaw::TooDeep);
    for (; items > 0; items--) {
      if (!value(depthLeft - 1)) return false;
    }
    return true;
  }

  bool map(uint64_t entries, uint32_t depthLeft) {
    if (depthLeft == 0) return fail(Flaw::TooDeep);
    for (; entries > 0; entries--) {
      if (!key() || !value(depthLeft - 1)) return false;
    }
    return true;
  }
  // NOLINTEND(misc-no-recursion)

  bool key() {
    if (at_ == end_) return fail(Flaw::Malformed);
    const uint8_t tag = *at_++;
    if (!isStringTag(tag)) return fail(Flaw::KeyNotString);
    return string(tag) && (!std::ranges::equal(last_, kProto) || fail(Flaw::ProtoKey));
  }

  bool string(uint8_t tag) {
    const bool isWhole = tag < 0xc0 ? bytes(tag & 0x1f) : length(1 << (tag - 0xd9)) && bytes(length_);
    return isWhole && (isUtf8(last_) || fail(Flaw::BadUtf8));
  }

  bool extension(uint64_t size) {
    if (!bytes(1 + size)) return false;
    if (last_[0] != kTimestampType) return fail(Flaw::Extension);
    return isTimestamp(last_.subspan(1)) || fail(Flaw::BadTimestamp);
  }

  bool length(size_t width) {
    if (!bytes(width)) return false;
    length_ = bigEndian(last_);
    return true;
  }

  bool bytes(uint64_t count) {
    if (count > static_cast<size_t>(end_ - at_)) return fail(Flaw::Malformed);
    last_ = {at_, static_cast<size_t>(count)};
    at_ += count;
    return true;
  }

  bool fail(Flaw flaw) {
    flaw_ = flaw;
    return false;
  }

  const uint8_t* at_;
  const uint8_t* end_;
  Flaw flaw_ = Flaw::None;
  // What `bytes` and `length` last consumed.
  Bytes last_;
  uint64_t length_ = 0;
};

}  // namespace

Scan scanValues(Bytes bytes, uint32_t depthLimit) { return Scanner(bytes).run(depthLimit); }

}  // namespace millrace
