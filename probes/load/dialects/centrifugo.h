#pragma once

#include <utility>

#include "../dialect.h"
#include "../encoding.h"

namespace load {

// What Centrifugo's two client protocols have in common. It has no wildcards, so for a selector an application would
// publish everything to one shared channel, with the event's name in its data. So does this.
class Centrifugo : public Dialect {
 public:
  // `sharedChannel` is empty if each name is a channel.
  explicit Centrifugo(std::string sharedChannel) : sharedChannel_(std::move(sharedChannel)) {}

 protected:
  static constexpr std::string_view kPath = "/connection/websocket";

  const std::string& channelOf(const Publication& event) const {
    return sharedChannel_.empty() ? event.name : sharedChannel_;
  }

  std::string dataOf(const Publication& event) const {
    return sharedChannel_.empty() ? event.payload : event.name + " " + event.payload;
  }

  Message eventOf(size_t size, std::string_view channel, std::string_view data) const {
    if (sharedChannel_.empty()) return {Message::Kind::Event, size, channel, data};
    const size_t space = data.find(' ');
    return {Message::Kind::Event, size, data.substr(0, space), data.substr(space + 1)};
  }

 private:
  std::string sharedChannel_;
};

// Delimited Protocol Buffers. Every command has the id 1, since answers are only counted.
class CentrifugoProtobuf : public Centrifugo {
 public:
  using Centrifugo::Centrifugo;

  Transport transport() const override {
    return {.subscriberPath = kPath,
            .publisherPath = kPath,
            .subprotocol = "centrifuge-protobuf",
            .batches = true,
            .heartbeatReply = {"\0", 1}};
  }

  std::vector<Step> setUp(const std::string& /*token*/, const std::vector<std::string>& names) const override {
    std::string bytes = command(kConnect, "");
    for (const auto& name : names) bytes += command(kSubscribe, field(kChannel, name));
    return {{bytes, 1 + names.size()}};
  }

  std::string publish(const Publication& event) const override {
    return command(kPublish, field(kChannel, channelOf(event)) + field(kData, dataOf(event)));
  }

  Message parse(std::string_view bytes) const override {
    const size_t available = bytes.size();
    auto reply = takeDelimited(bytes);
    if (!reply) return {};
    const size_t size = available - bytes.size();
    if (reply->empty()) return {Message::Kind::Heartbeat, size};
    if (reply->front() == kId) return {reply->at(2) == kError ? Message::Kind::Refusal : Message::Kind::Answer, size};

    auto push = takeField(*reply);
    const auto channel = takeField(push);
    if (!push.starts_with(kPublication)) return {Message::Kind::Refusal, size};
    auto publication = takeField(push);
    return eventOf(size, channel, takeField(publication));
  }

 private:
  // The keys of fields: of a command, of its request, of a reply and of a push.
  static constexpr char kId = 0x08, kConnect = 0x22, kSubscribe = 0x2a, kPublish = 0x3a;
  static constexpr char kChannel = 0x0a, kData = 0x12;
  static constexpr char kError = 0x12;
  static constexpr char kPublication = 0x22;

  static std::string command(char key, const std::string& request) {
    return delimited(std::string{kId, 1} + field(key, request));
  }
};

// Objects of JSON, with a newline between those of one WebSocket message. The data is a string. No name or payload
// holds a brace or a quote, so counting braces finds the end of an object.
class CentrifugoJson : public Centrifugo {
 public:
  using Centrifugo::Centrifugo;

  Transport transport() const override {
    return {.subscriberPath = kPath, .publisherPath = kPath, .text = true, .batches = true, .heartbeatReply = "{}"};
  }

  std::vector<Step> setUp(const std::string& /*token*/, const std::vector<std::string>& names) const override {
    std::string bytes = command("connect", "");
    for (const auto& name : names) bytes += command("subscribe", R"("channel":")" + name + '"');
    return {{bytes, 1 + names.size()}};
  }

  std::string publish(const Publication& event) const override {
    return command("publish", R"("channel":")" + channelOf(event) + R"(","data":")" + dataOf(event) + '"');
  }

  Message parse(std::string_view bytes) const override {
    if (bytes.front() == '\n') return {Message::Kind::Ignored, 1};
    size_t size = 1;
    for (int depth = 1; depth > 0; size++) {
      if (size == bytes.size()) return {};
      if (bytes[size] == '{') depth++;
      if (bytes[size] == '}') depth--;
    }
    const auto reply = bytes.substr(0, size);
    if (reply == "{}") return {Message::Kind::Heartbeat, size};
    if (reply.starts_with(R"({"id":1,"error")")) return {Message::Kind::Refusal, size};
    if (reply.starts_with(R"({"id")")) return {Message::Kind::Answer, size};
    if (reply.find(R"("pub":)") == std::string_view::npos) return {Message::Kind::Refusal, size};
    return eventOf(size, stringAfter(reply, R"("channel":")"), stringAfter(reply, R"("data":")"));
  }

 private:
  static std::string command(const std::string& method, const std::string& fields) {
    return R"({"id":1,")" + method + "\":{" + fields + "}}\n";
  }

  static std::string_view stringAfter(std::string_view json, std::string_view opening) {
    const size_t start = json.find(opening) + opening.size();
    return json.substr(start, json.find('"', start) - start);
  }
};

}  // namespace load
