#pragma once

#include "../dialect.h"

namespace load {

// Socket.IO 5 packets inside Engine.IO 4 packets, with the two events of peers/socket-io.ts. No name or payload holds a
// bracket or a quote, so the first closing bracket ends a packet.
class SocketIo : public Dialect {
 public:
  Transport transport() const override {
    constexpr std::string_view kPath = "/socket.io/?EIO=4&transport=websocket";
    return {.subscriberPath = kPath, .publisherPath = kPath, .text = true, .heartbeatReply = "3"};
  }

  std::vector<Step> setUp(const std::string& /*token*/, const std::vector<std::string>& names) const override {
    std::vector<Step> steps{{""}, {"40"}};  // Wait for "open", then join the main namespace.
    std::string list;
    for (const auto& name : names) list += (list.empty() ? "\"" : ",\"") + name + "\"";
    if (!names.empty()) steps.push_back({"420[\"s\",[" + list + "]]"});
    return steps;
  }

  std::string publish(const Publication& event) const override {
    return R"(42["p",")" + event.name + R"(",")" + event.payload + R"("])";
  }

  Message parse(std::string_view bytes) const override {
    if (bytes.front() == '2') return {Message::Kind::Heartbeat, 1};
    const bool isArray = bytes.starts_with("42") || bytes.starts_with("43");
    const size_t last = bytes.find(isArray ? ']' : '}');
    if (last == std::string_view::npos) return {};
    if (bytes.starts_with("44")) return {Message::Kind::Refusal, last + 1};
    if (!bytes.starts_with("42")) return {Message::Kind::Answer, last + 1};

    // 42["name","payload"]
    const size_t quote = bytes.find('"', 4);
    return {Message::Kind::Event, last + 1, bytes.substr(4, quote - 4), bytes.substr(quote + 3, last - quote - 4)};
  }
};

}  // namespace load
