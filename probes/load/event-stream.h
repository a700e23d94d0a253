#pragma once

#include <charconv>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

#include "websocket.h"

namespace load {

// The client's side of a response that streams, such as server-sent events, without the socket.

inline std::string streamRequest(uint16_t port, const std::string& path) {
  return "GET " + path + " HTTP/1.1\r\nHost: 127.0.0.1:" + std::to_string(port) +
         "\r\nAccept: text/event-stream\r\n\r\n";
}

// Like `FrameReader`, for a response whose body comes in chunks (RFC 9112, section 7.1).
class ChunkReader {
 public:
  using Piece = FrameReader::Piece;

  Piece take(std::string_view& bytes) {
    if (remaining_ > 0) {
      const auto part = bytes.substr(0, remaining_);
      bytes.remove_prefix(part.size());
      remaining_ -= part.size();
      return {Piece::Kind::Data, part};
    }
    for (const std::string_view end = hasBegun_ ? "\r\n" : "\r\n\r\n"; !line_.ends_with(end); bytes.remove_prefix(1)) {
      if (bytes.empty()) return {};
      line_ += bytes.front();
    }
    const std::string line = std::exchange(line_, {});
    if (std::exchange(hasBegun_, true)) {
      // The empty line after a chunk leaves the size at 0.
      std::from_chars(line.data(), line.data() + line.size(), remaining_, 16);
      return {};
    }
    if (!line.starts_with("HTTP/1.1 200") || line.find("chunked") == std::string::npos) {
      throw std::runtime_error("the server refused the stream: " + line.substr(0, line.find('\r')));
    }
    return {Piece::Kind::Upgraded};
  }

 private:
  bool hasBegun_ = false;
  std::string line_;        // The part read so far of the response's head, or of a line between chunks.
  uint64_t remaining_ = 0;  // Of the current chunk.
};

}  // namespace load
