#pragma once

#include "centrifugo.h"
#include "millrace-json.h"

namespace load {

// In these dialects subscribers read server-sent events, and publishers speak JSON over a WebSocket.

// The block at the front of `bytes`, with the empty line that ends it. Empty unless all of it is there.
inline std::string_view firstBlock(std::string_view bytes) {
  const size_t end = bytes.find("\n\n");
  return end == std::string_view::npos ? "" : bytes.substr(0, end + 2);
}

class MillraceSse : public MillraceJson {
 public:
  std::string streamPath(const std::vector<std::string>& names) const override {
    std::string path = "/sse";
    for (const auto& name : names) path += (&name == names.data() ? "?events=" : "&events=") + name;
    return path;
  }

  Message parse(std::string_view bytes) const override {
    if (bytes.front() == '[') return MillraceJson::parse(bytes);
    const auto block = firstBlock(bytes);
    if (block.empty()) return {};
    if (block.starts_with(kEvent)) return eventOf(block.size(), block.substr(kEvent.size()), R"(","data":")");
    if (block.starts_with("event: ready")) return {Message::Kind::Answer, block.size()};
    return {block.starts_with("event:") ? Message::Kind::Refusal : Message::Kind::Ignored, block.size()};
  }

 private:
  static constexpr std::string_view kEvent = R"(data: {"name":")";
};

// Centrifugo's unidirectional SSE. The subscriptions are part of the request, and a ping needs no answer.
class CentrifugoSse : public CentrifugoJson {
 public:
  using CentrifugoJson::CentrifugoJson;

  std::string streamPath(const std::vector<std::string>& names) const override {
    // {"subs":{"name":{},…}}, percent-encoded.
    std::string path = "/connection/uni_sse?cf_connect=%7B%22subs%22:%7B";
    for (const auto& name : names) path += (&name == names.data() ? "%22" : ",%22") + name + "%22:%7B%7D";
    return path + "%7D%7D";
  }

  Message parse(std::string_view bytes) const override {
    if (bytes.front() == '\r') return {Message::Kind::Ignored, 1};
    if (bytes.front() != kData.front()) return CentrifugoJson::parse(bytes);
    const auto block = firstBlock(bytes);
    if (block.empty()) return {};
    const auto push = block.substr(kData.size());
    if (push.starts_with(R"({"connect")")) return {Message::Kind::Answer, block.size()};
    Message message = CentrifugoJson::parse(push);
    if (message.kind == Message::Kind::Heartbeat) message.kind = Message::Kind::Ignored;
    message.size = block.size();
    return message;
  }

 private:
  static constexpr std::string_view kData = "data: ";
};

}  // namespace load
