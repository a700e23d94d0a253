#include "frame-parser.h"

#include <cstring>

namespace millrace {
namespace {

using Piece = FrameParser::Piece;

constexpr size_t kLongestControlPayload = 125;

Piece failure(Fault fault) { return {.kind = Piece::Kind::Fault, .fault = fault}; }

// RFC 6455, section 7.4, and the codes that IANA has registered since.
bool maySend(uint64_t closeCode) {
  return (closeCode >= 1000 && closeCode <= 1003) || (closeCode >= 1007 && closeCode <= 1014) ||
         (closeCode >= 3000 && closeCode <= 4999);
}

}  // namespace

Piece FrameParser::next(MutableBytes& input) {
  while (!input.empty()) {
    if (!isInPayload_) {
      if (!readHeader(input)) break;
      if (const Fault fault = beginFrame(); fault != Fault::None) return failure(fault);
    }

    const MutableBytes payload = take(input, payloadLeft_);
    unmask(payload);
    payloadLeft_ -= payload.size();
    isInPayload_ = payloadLeft_ > 0;
    if (!isControl()) return dataPiece(payload);

    append(control_, payload);
    if (!isInPayload_ && opcode() != Opcode::Pong) return controlPiece();
  }
  return {};
}

size_t FrameParser::headerBytes() const {
  if (headerRead_ < 2) return 2;
  // An unmasked frame is refused on its first two bytes.
  if ((header_[1] & 0x80) == 0) return 2;
  const uint8_t length = header_[1] & 0x7f;
  if (length < 126) return 6;
  return length == 126 ? 8 : 14;
}

bool FrameParser::readHeader(MutableBytes& input) {
  while (headerRead_ < headerBytes()) {
    if (input.empty()) return false;
    for (const uint8_t byte : take(input, headerBytes() - headerRead_)) header_[headerRead_++] = byte;
  }
  return true;
}

Fault FrameParser::beginFrame() {
  const Bytes header{header_.data(), headerRead_};
  headerRead_ = 0;
  const bool mayBeCompressed = allowsCompression_ && (opcode() == Opcode::Text || opcode() == Opcode::Binary);
  const bool hasReservedBits = (header[0] & (mayBeCompressed ? 0x30 : 0x70)) != 0;
  const bool isMasked = (header[1] & 0x80) != 0;
  if (hasReservedBits || !isMasked) return Fault::BadFrame;

  const uint64_t length = header.size() == 6 ? header[1] & 0x7f : bigEndian(header.subspan(2, header.size() - 6));
  if (isControl()) {
    if (opcode() > Opcode::Pong || !isFinal() || length > kLongestControlPayload) return Fault::BadFrame;
    control_.clear();
  } else {
    const bool continues = opcode() == Opcode::Continuation;
    const bool isUnderWay = message_ != Opcode::Continuation;
    if (opcode() > Opcode::Binary || continues != isUnderWay) return Fault::BadFrame;
    if (!continues) {
      message_ = opcode();
      isCompressed_ = (header[0] & kCompressedBit) != 0;
      messageBytes_ = 0;
    }
    if (length > messageLimit_ || messageBytes_ + header.size() + length > messageLimit_) return Fault::BatchTooLarge;
    messageBytes_ += header.size() + length;
  }

  payloadLeft_ = length;
  std::memcpy(mask_.data(), header.last(4).data(), 4);
  return Fault::None;
}

void FrameParser::unmask(MutableBytes payload) {
  uint32_t mask = 0;
  std::memcpy(&mask, mask_.data(), 4);
  size_t at = 0;
  // The compiler widens this loop to vector instructions.
  for (; at + 4 <= payload.size(); at += 4) {
    uint32_t word = 0;
    std::memcpy(&word, &payload[at], 4);
    word ^= mask;
    std::memcpy(&payload[at], &word, 4);
  }
  for (; at < payload.size(); at++) payload[at] ^= mask_[at % 4];
  const auto used = mask_;
  for (size_t index = 0; index < 4; index++) mask_[index] = used[(at + index) % 4];
}

Piece FrameParser::dataPiece(Bytes payload) {
  const bool isText = message_ == Opcode::Text;
  const bool endsMessage = isFinal() && !isInPayload_;
  if (isText && !isCompressed_ && (!text_.feed(payload) || (endsMessage && !text_.isAtBoundary())))
    return failure(Fault::BadUtf8);
  if (endsMessage) message_ = Opcode::Continuation;
  return {.kind = Piece::Kind::Data,
          .payload = payload,
          .isText = isText,
          .isCompressed = isCompressed_,
          .endsMessage = endsMessage};
}

Piece FrameParser::controlPiece() const {
  if (opcode() == Opcode::Ping) return {.kind = Piece::Kind::Ping, .payload = control_};
  if (control_.empty()) return {.kind = Piece::Kind::Close};

  Bytes reason = control_;
  const uint64_t code = bigEndian(take(reason, 2));
  if (!maySend(code)) return failure(Fault::BadFrame);
  if (!isUtf8(reason)) return failure(Fault::BadUtf8);
  return {.kind = Piece::Kind::Close, .closeCode = static_cast<uint16_t>(code)};
}

}  // namespace millrace
