#pragma once

#include <optional>
#include <utility>

#include "check.h"
#include "frame-parser.h"
#include "pieces.h"

namespace millrace {

/// All that a stream of frames says, which must not depend on how it was split.
struct Parsed {
  /// Whole messages and pings, in the order in which they ended.
  std::vector<std::pair<Opcode, Buffer>> messages{};
  std::optional<uint16_t> closeCode{};
  Fault fault = Fault::None;

  bool operator==(const Parsed&) const = default;
};

inline Parsed parseFrames(const Pieces& pieces, uint32_t messageLimit) {
  using Kind = FrameParser::Piece::Kind;
  FrameParser parser(messageLimit);
  Parsed parsed;
  Buffer message;
  for (const Buffer& arrived : pieces) {
    Buffer unmasked = arrived;
    MutableBytes input = unmasked;
    while (!input.empty()) {
      const size_t before = input.size();
      const FrameParser::Piece piece = parser.next(input);
      check(input.size() < before && (piece.kind != Kind::NeedMore || input.empty()));
      if (piece.kind == Kind::Close) parsed.closeCode = piece.closeCode;
      if (piece.kind == Kind::Fault) parsed.fault = piece.fault;
      if (piece.kind == Kind::Close || piece.kind == Kind::Fault) return parsed;
      if (piece.kind == Kind::Ping) parsed.messages.emplace_back(Opcode::Ping, copyOf(piece.payload));
      if (piece.kind != Kind::Data) continue;
      append(message, piece.payload);
      check(message.size() <= messageLimit);
      if (!piece.endsMessage) continue;
      parsed.messages.emplace_back(piece.isText ? Opcode::Text : Opcode::Binary, std::exchange(message, {}));
    }
  }
  return parsed;
}

/// A masked frame whose first byte, the final bit and the opcode, is `first`.
inline Buffer clientFrame(uint8_t first, const Buffer& payload) {
  const Buffer mask = hex("1b 2c 3d 4e");
  Buffer frame = join({copyOf(FrameHeader(Opcode::Binary, payload.size()).bytes()), mask});
  frame[0] = first;
  frame[1] |= 0x80;
  for (size_t at = 0; at < payload.size(); at++) frame.push_back(payload[at] ^ mask[at % 4]);
  return frame;
}

}  // namespace millrace
