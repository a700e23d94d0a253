#pragma once

#include <charconv>
#include <initializer_list>
#include <string_view>

#include "bytes.h"

namespace millrace {

/// A stream as it arrives. Each piece is an allocation of its own, so that the sanitizer sees a read past its end.
using Pieces = std::vector<Buffer>;

/// From pairs of hex digits with a space between them.
inline Buffer hex(std::string_view text) {
  Buffer bytes((text.size() + 1) / 3);
  for (size_t at = 0; at < bytes.size(); at++) std::from_chars(&text[3 * at], &text[3 * at] + 2, bytes[at], 16);
  return bytes;
}

inline Buffer join(std::initializer_list<Buffer> parts) {
  Buffer joined;
  for (const Buffer& part : parts) append(joined, part);
  return joined;
}

inline Buffer copyOf(Bytes bytes) { return {bytes.begin(), bytes.end()}; }

inline Pieces piecesOf(Bytes stream, size_t size) {
  Pieces pieces;
  while (!stream.empty()) pieces.push_back(copyOf(take(stream, size)));
  return pieces;
}

/// Visits `stream` cut at every two places, which covers one cut and none, and then in pieces of every size.
template <typename Visit>
void forEverySplit(Bytes stream, Visit visit) {
  for (size_t first = 0; first <= stream.size(); first++) {
    for (size_t second = first; second <= stream.size(); second++) {
      visit(Pieces{copyOf(stream.first(first)), copyOf(stream.subspan(first, second - first)),
                   copyOf(stream.subspan(second))});
    }
  }
  for (size_t size = 1; size < stream.size(); size++) visit(piecesOf(stream, size));
}

}  // namespace millrace
