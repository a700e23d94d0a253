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
    std::string bytes = message(kHello, token.empty() ? "\x80" : "\x81" + packString("token") + packString(token));
    uint64_t id = 0;
    for (const auto& name : names) bytes += message(subscribeType(), packId(++id) + packString(name));
    return {{bytes, 1 + names.size()}};
  }

  std::string publish(const Publication& event) const override {
    return message(kEvent, packString(event.name) + packString(event.payload));
  }

  Message parse(std::string_view bytes) const override {
    const size_t available = bytes.size();
    const auto body = takeDelimited(bytes);
    if (!body) return {};
    const size_t size = available - bytes.size();
    switch (body->front()) {
      case kWelcome:
      case kOk:
        return {Message::Kind::Answer, size};
      case kStale:  // A node with a bus or an origin says this until it can say `Ok`.
        return {Message::Kind::Ignored, size};
      case kHeartbeat:
        return {Message::Kind::Heartbeat, size};
      default:
        return parseDelivery(body->front(), body->substr(1), size);
    }
  }

 protected:
  static constexpr char kHello = 0x01;
  static constexpr char kWelcome = 0x02;
  static constexpr char kHeartbeat = 0x03;
  static constexpr char kOk = 0x05;
  static constexpr char kStale = 0x09;
  static constexpr char kEvent = 0x10;
  static constexpr char kSubscribe = 0x12;

  virtual char subscribeType() const { return kSubscribe; }

  virtual Message parseDelivery(char type, std::string_view fields, size_t size) const {
    if (type != kEvent) return {Message::Kind::Refusal, size};
    const auto name = takeString(fields);
    return {Message::Kind::Event, size, name, takeString(fields)};
  }

  static std::string message(char type, const std::string& fields) { return delimited(type + fields); }

  static std::string packId(uint64_t id) { return "\xce" + bigEndian(id, 4); }

  static std::string_view takeString(std::string_view& fields) {
    const auto head = static_cast<uint8_t>(fields.at(0));
    const size_t width = head < 0xd9 ? 0 : 1U << (head - 0xd9U) % 3;
    const auto text = fields.substr(1 + width, width == 0 ? head & 0x1fU : readBigEndian(fields.substr(1, width)));
    fields.remove_prefix(1 + width + text.size());
    return text;
  }
};

}  // namespace load
