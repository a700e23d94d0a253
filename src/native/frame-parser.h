#pragma once

#include <array>

#include "bytes.h"
#include "fault.h"
#include "frame.h"
#include "utf8.h"

namespace millrace {

/// Parses what a WebSocket client sends (RFC 6455), however it is split. It knows no socket and buffers no message:
/// data is unmasked in place and passed on piece by piece.
class FrameParser {
 public:
  struct Piece {
    enum class Kind : uint8_t { NeedMore, Data, Ping, Close, Fault };

    Kind kind = Kind::NeedMore;
    /// Of Data and Ping. Valid until the next call.
    Bytes payload{};
    /// Of Data.
    bool isText = false;
    /// Compressed text is the caller's to validate, after inflating it.
    bool isCompressed = false;
    bool endsMessage = false;
    /// Of Close: the peer's code, or 0 if it gave none.
    uint16_t closeCode = 0;
    Fault fault = Fault::None;
  };

  /// A message may take `messageLimit` bytes on the wire. Headers count, so that empty fragments cannot go on for ever.
  explicit FrameParser(uint32_t messageLimit) : messageLimit_(messageLimit) {}

  void allowCompression() { allowsCompression_ = true; }

  /// Consumes `input` up to the end of the next piece. NeedMore means that it is used up. Nothing follows Close or
  /// Fault.
  [[nodiscard]] Piece next(MutableBytes& input);

 private:
  [[nodiscard]] bool readHeader(MutableBytes& input);
  [[nodiscard]] Fault beginFrame();
  [[nodiscard]] Piece dataPiece(Bytes payload);
  [[nodiscard]] Piece controlPiece() const;
  void unmask(MutableBytes payload);

  [[nodiscard]] size_t headerBytes() const;
  [[nodiscard]] Opcode opcode() const { return static_cast<Opcode>(header_[0] & 0x0f); }
  [[nodiscard]] bool isFinal() const { return (header_[0] & 0x80) != 0; }
  [[nodiscard]] bool isControl() const { return (header_[0] & 0x08) != 0; }

  uint32_t messageLimit_;
  uint32_t messageBytes_ = 0;
  uint32_t payloadLeft_ = 0;
  std::array<uint8_t, 14> header_{};
  uint8_t headerRead_ = 0;
  bool isInPayload_ = false;
  bool allowsCompression_ = false;
  bool isCompressed_ = false;
  /// Rotated so that its first byte masks the next byte of payload.
  std::array<uint8_t, 4> mask_{};
  /// The opcode of the message under way, or Continuation between messages.
  Opcode message_ = Opcode::Continuation;
  Utf8Validator text_;
  Buffer control_;
};

}  // namespace millrace
