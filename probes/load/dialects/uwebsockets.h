#pragma once

#include "../dialect.h"

namespace load {

// uWebSockets.js has no protocol, so peers/uwebsockets.ts gives it the least one: "+name name" subscribes and is
// answered by "+\n", and "name payload\n" is an event in both directions.
class UWebSockets : public Dialect {
 public:
  Transport transport() const override { return {}; }

  std::vector<Step> setUp(const std::string& /*token*/, const std::vector<std::string>& names) const override {
    if (names.empty()) return {};
    std::string bytes;
    for (const auto& name : names) bytes += (bytes.empty() ? "+" : " ") + name;
    return {{bytes}};
  }

  std::string publish(const Publication& event) const override { return event.name + " " + event.payload + "\n"; }

  Message parse(std::string_view bytes) const override {
    const size_t newline = bytes.find('\n');
    if (newline == std::string_view::npos) return {};
    if (bytes.front() == '+') return {Message::Kind::Answer, newline + 1};
    const size_t space = bytes.find(' ');
    return {Message::Kind::Event, newline + 1, bytes.substr(0, space), bytes.substr(space + 1, newline - space - 1)};
  }
};

// With batching written by hand, a publisher too puts many events in one WebSocket message.
class BatchedUWebSockets : public UWebSockets {
 public:
  Transport transport() const override { return {.batches = true}; }
};

}  // namespace load
