#pragma once

#include "../dialect.h"

namespace load {

// The subprotocol millrace.json. A payload is a string. No name or payload holds a bracket or a quote, so counting
// brackets finds the end of a message.
class MillraceJson : public Dialect {
 public:
  Transport transport() const override {
    return {.subprotocol = "millrace.json", .text = true, .heartbeatReply = R"(["Heartbeat"])"};
  }

  std::vector<Step> setUp(const std::string& /*token*/, const std::vector<std::string>& names) const override {
    std::vector<Step> steps{{R"(["Hello",{}])"}};
    for (const auto& name : names) {
      steps.push_back({R"(["Subscribe",)" + std::to_string(steps.size()) + ",\"" + name + "\"]"});
    }
    return steps;
  }

  std::string publish(const Publication& event) const override {
    return std::string(kEvent) + event.name + std::string(kBetween) + event.payload + "\"]";
  }

  Message parse(std::string_view bytes) const override {
    size_t size = 1;
    for (int depth = 1; depth > 0; size++) {
      if (size == bytes.size()) return {};
      if (bytes[size] == '[') depth++;
      if (bytes[size] == ']') depth--;
    }
    if (bytes.starts_with(kEvent)) return eventOf(size, bytes.substr(kEvent.size()), kBetween);
    if (bytes.starts_with(R"(["Heartbeat")")) return {Message::Kind::Heartbeat, size};
    const bool isAnswer = bytes.starts_with(R"(["Welcome")") || bytes.starts_with(R"(["Ok")");
    return {isAnswer ? Message::Kind::Answer : Message::Kind::Refusal, size};
  }

 protected:
  // `text` begins with the name, which `between` separates from the payload.
  static Message eventOf(size_t size, std::string_view text, std::string_view between) {
    const auto name = text.substr(0, text.find('"'));
    const auto rest = text.substr(name.size() + between.size());
    return {Message::Kind::Event, size, name, rest.substr(0, rest.find('"'))};
  }

 private:
  static constexpr std::string_view kEvent = R"(["Event",")";
  static constexpr std::string_view kBetween = R"(",")";
};

}  // namespace load
