#pragma once

#include "../dialect.h"
#include "../encoding.h"

namespace load {

// deepstream's binary protocol: a delimited Protocol Buffers envelope of a topic and a message, which begins with its
// action. A payload is a JSON string. Heartbeats are left to the server's WebSocket pings.
class Deepstream : public Dialect {
 public:
  Transport transport() const override {
    return {.subscriberPath = "/deepstream", .publisherPath = "/deepstream", .json = true};
  }

  std::vector<Step> setUp(const std::string& /*token*/, const std::vector<std::string>& names) const override {
    std::vector<Step> steps{{message(kConnection, kChallenge, "")}, {message(kAuth, kRequest, field(kData, "{}"))}};
    std::string fields = field(kCorrelationId, "1");
    for (const auto& name : names) fields += field(kNames, name);
    if (!names.empty()) steps.push_back({subscribe(fields)});
    return steps;
  }

  std::string publish(const Publication& event) const override {
    return message(kEvent, kEmit, field(kData, '"' + event.payload + '"') + field(kName, event.name));
  }

  Message parse(std::string_view bytes) const override {
    const size_t available = bytes.size();
    const auto envelope = takeDelimited(bytes);
    if (!envelope) return {};
    const size_t size = available - bytes.size();
    auto rest = envelope->substr(2);
    const auto body = takeField(rest);
    const char topic = envelope->at(1);
    const char action = body.at(1);
    if ((topic == kConnection && action == kAccept) || (topic == kAuth && action == kSuccessful)) {
      return {Message::Kind::Answer, size};
    }
    return parseDelivery(topic, action, body.substr(2), size);
  }

 protected:
  // Topics, then actions, then the keys of fields.
  static constexpr char kConnection = 2, kAuth = 3, kEvent = 4;
  static constexpr char kAccept = 4, kChallenge = 5, kRequest = 2, kSuccessful = 3, kEmit = 2, kSubscribe = 3;
  static constexpr char kTopic = 0x10, kBody = 0x1a;
  static constexpr char kAction = 0x08, kData = 0x12, kCorrelationId = 0x1a, kName = 0x32, kNames = 0x3a;

  virtual std::string subscribe(const std::string& fields) const { return message(kEvent, kSubscribe, fields); }

  virtual Message parseDelivery(char topic, char action, std::string_view fields, size_t size) const {
    if (topic == kEvent && action == kSubscribe) return {Message::Kind::Answer, size};
    if (topic != kEvent || action != kEmit) return {Message::Kind::Refusal, size};
    const auto json = takeField(fields);
    return {Message::Kind::Event, size, takeField(fields), json.substr(1, json.size() - 2)};
  }

  static std::string message(char topic, char action, const std::string& fields) {
    return delimited(std::string{kTopic, topic} + field(kBody, std::string{kAction, action} + fields));
  }
};

}  // namespace load
