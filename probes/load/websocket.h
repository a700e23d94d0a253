#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace load {

// The client's side of RFC 6455, without the socket.

enum class Opcode : uint8_t { Text = 1, Binary = 2, Close = 8, Ping = 9, Pong = 10 };

std::string upgradeRequest(uint16_t port, std::string_view path, std::string_view subprotocol);

// Appends one masked frame.
void appendFrame(std::string& out, Opcode opcode, std::string_view payload);

// Turns the bytes of a connection, however they are cut, into the response to the upgrade and then frames.
class FrameReader {
 public:
  struct Piece {
    enum class Kind : uint8_t { Nothing, Upgraded, Data, Ping };

    Kind kind = Kind::Nothing;
    std::string_view bytes{};  // Valid until the next call. Data is handed on as it comes, not a frame at a time.
  };

  // Takes at least one byte off the front of `bytes`. Throws if the server refused the upgrade.
  Piece take(std::string_view& bytes);

 private:
  Piece takeResponse(std::string_view& bytes);
  bool takeHeader(std::string_view& bytes);

  bool upgraded_ = false;
  std::string header_;   // The part read so far of the response, or of a frame's header.
  std::string control_;  // Likewise of a control frame's payload.
  Opcode opcode_ = Opcode::Binary;
  uint64_t remaining_ = 0;  // Of the current frame's payload.
};

}  // namespace load
