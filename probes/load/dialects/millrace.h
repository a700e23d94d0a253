#pragma once

#include "../dialect.h"
#include "../encoding.h"

namespace load {

// The protocol of docs/protocol.md. A payload is a MessagePack string.
class Millrace : public Dialect {
 public:
  Transport transport() const override {
    return {.subprotocol = "millrace.v1", .batches = true, .heartbeatReply = "\x01\x03"};
  }

  std::vector<Step> setUp(const std::string& token, const std::vector<std::string>& names) const override {
    std::string bytes = message(kHello, token.empty() ? "\x80" : "\x81" + pack("token") + pack(token));
    uint64_t id = 0;
    for (const auto& name : names) bytes += message(kSubscribe, "\xce" + bigEndian(++id, 4) + pack(name));
    return {{bytes, 1 + names.size()}};
  }

  std::string publish(const std::string& name, const std::string& payload) const override {
    return message(kEvent, pack(name) + pack(payload));
  }

  Message parse(std::string_view bytes) const override {
    const size_t available = bytes.size();
    const auto body = takeDelimited(bytes);
    if (!body) return {};
    const size_t size = available - bytes.size();
    auto fields = body->substr(1);
    switch (body->front()) {
      case kEvent: {
        const auto name = takeString(fields);
        return {Message::Kind::Event, size, name, takeString(fields)};
      }
      case kWelcome:
      case kOk:
        return {Message::Kind::Answer, size};
      case kHeartbeat:
        return {Message::Kind::Heartbeat, size};
      default:
        return {Message::Kind::Refusal, size};
    }
  }

 private:
  static constexpr char kHello = 0x01;
  static constexpr char kWelcome = 0x02;
  static constexpr char kHeartbeat = 0x03;
  static constexpr char kOk = 0x05;
  static constexpr char kEvent = 0x10;
  static constexpr char kSubscribe = 0x12;

  static std::string message(char type, const std::string& fields) { return delimited(type + fields); }

  static std::string pack(const std::string& text) {
    if (text.size() < 32) return static_cast<char>(0xa0 + text.size()) + text;
    if (text.size() < 0x100) return "\xd9" + bigEndian(text.size(), 1) + text;
    if (text.size() < 0x10000) return "\xda" + bigEndian(text.size(), 2) + text;
    return "\xdb" + bigEndian(text.size(), 4) + text;
  }

  static std::string_view takeString(std::string_view& fields) {
    const auto head = static_cast<uint8_t>(fields.at(0));
    const size_t width = head < 0xd9 ? 0 : 1U << (head - 0xd9U) % 3;
    const auto text = fields.substr(1 + width, width == 0 ? head & 0x1fU : readBigEndian(fields.substr(1, width)));
    fields.remove_prefix(1 + width + text.size());
    return text;
  }
};

}  // namespace load
