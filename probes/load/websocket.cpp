#include "websocket.h"

#include <random>
#include <stdexcept>

#include "encoding.h"

namespace load {
namespace {

// The example pair of RFC 6455, section 1.3. With a fixed key neither the generator nor the floor needs SHA-1.
constexpr std::string_view kKey = "dGhlIHNhbXBsZSBub25jZQ==";
constexpr std::string_view kAccept = "s3pPLMBiTxaQ9kYGzzhZRbK+xOo=";

}  // namespace

std::string upgradeRequest(uint16_t port, std::string_view path, std::string_view subprotocol) {
  std::string request = "GET " + std::string(path) + " HTTP/1.1\r\nHost: 127.0.0.1:" + std::to_string(port) +
                        "\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\n" +
                        "Sec-WebSocket-Key: " + std::string(kKey) + "\r\n";
  if (!subprotocol.empty()) request += "Sec-WebSocket-Protocol: " + std::string(subprotocol) + "\r\n";
  return request + "\r\n";
}

void appendFrame(std::string& out, Opcode opcode, std::string_view payload) {
  static std::mt19937 masks{std::random_device{}()};
  const size_t size = payload.size();
  out += static_cast<char>(0x80U | static_cast<uint8_t>(opcode));
  if (size < 126) {
    out += static_cast<char>(0x80U | size);
  } else {
    out += size < 0x10000 ? "\xfe" + bigEndian(size, 2) : "\xff" + bigEndian(size, 8);
  }
  const std::string mask = bigEndian(masks(), 4);
  out += mask;
  for (size_t index = 0; index < size; index++) out += static_cast<char>(payload[index] ^ mask[index % 4]);
}

FrameReader::Piece FrameReader::take(std::string_view& bytes) {
  if (!upgraded_) return takeResponse(bytes);
  if (remaining_ == 0 && !takeHeader(bytes)) return {};

  const auto part = bytes.substr(0, remaining_);
  bytes.remove_prefix(part.size());
  remaining_ -= part.size();
  if (opcode_ < Opcode::Close) return {Piece::Kind::Data, part};
  control_ += part;
  return opcode_ == Opcode::Ping && remaining_ == 0 ? Piece{Piece::Kind::Ping, control_} : Piece{};
}

FrameReader::Piece FrameReader::takeResponse(std::string_view& bytes) {
  for (; !header_.ends_with("\r\n\r\n"); bytes.remove_prefix(1)) {
    if (bytes.empty()) return {};
    header_ += bytes.front();
  }
  if (!header_.starts_with("HTTP/1.1 101") || header_.find(kAccept) == std::string::npos) {
    throw std::runtime_error("the server refused the upgrade: " + header_.substr(0, header_.find('\r')));
  }
  header_.clear();
  upgraded_ = true;
  return {Piece::Kind::Upgraded};
}

bool FrameReader::takeHeader(std::string_view& bytes) {
  while (!bytes.empty()) {
    header_ += bytes.front();
    bytes.remove_prefix(1);
    if (header_.size() < 2) continue;
    const auto length = static_cast<uint8_t>(header_[1]);
    if (length >= 126 && header_.size() < (length == 126 ? 4 : 10)) continue;

    opcode_ = static_cast<Opcode>(static_cast<uint8_t>(header_[0]) & 0x0fU);
    remaining_ = length < 126 ? length : readBigEndian(std::string_view(header_).substr(2));
    header_.clear();
    control_.clear();
    return true;
  }
  return false;
}

}  // namespace load
