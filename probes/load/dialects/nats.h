#pragma once

#include <algorithm>
#include <charconv>

#include "../dialect.h"

namespace load {

// The NATS client protocol, over the server's WebSocket port.
class Nats : public Dialect {
 public:
  Transport transport() const override { return {.batches = true, .heartbeatReply = "PONG\r\n"}; }

  std::string spell(std::string name) const override {
    std::ranges::replace(name, '/', '.');
    return name.ends_with("**") ? name.substr(0, name.size() - 2) + ">" : name;
  }

  std::vector<Step> setUp(const std::string& /*token*/, const std::vector<std::string>& names) const override {
    std::string bytes = "CONNECT {\"verbose\":false,\"pedantic\":false}\r\n";
    size_t id = 0;
    for (const auto& name : names) bytes += "SUB " + name + " " + std::to_string(++id) + "\r\n";
    return {{""}, {bytes + "PING\r\n"}};  // Answered by INFO, then by PONG.
  }

  std::string publish(const Publication& event) const override {
    return "PUB " + event.name + " " + std::to_string(event.payload.size()) + "\r\n" + event.payload + "\r\n";
  }

  Message parse(std::string_view bytes) const override {
    const size_t newline = bytes.find('\n');
    if (newline == std::string_view::npos) return {};
    const auto line = bytes.substr(0, newline + 1);
    if (line.starts_with("PING")) return {Message::Kind::Heartbeat, line.size()};
    if (line.starts_with("INFO") || line.starts_with("PONG")) return {Message::Kind::Answer, line.size()};
    if (!line.starts_with("MSG ")) return {Message::Kind::Refusal, line.size()};

    // MSG <subject> <subscription> <length>
    size_t length = 0;
    std::from_chars(line.begin() + line.rfind(' ') + 1, line.end(), length);
    const size_t size = line.size() + length + 2;
    if (bytes.size() < size) return {};
    return {Message::Kind::Event, size, line.substr(4, line.find(' ', 4) - 4), bytes.substr(line.size(), length)};
  }
};

}  // namespace load
