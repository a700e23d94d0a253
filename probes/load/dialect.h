#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "plan.h"

namespace load {

// One message from a server. The views point into the bytes that were parsed.
struct Message {
  enum class Kind : uint8_t { Incomplete, Event, Answer, Heartbeat, Ignored, Refusal };

  Kind kind = Kind::Incomplete;
  size_t size = 0;
  std::string_view name{};
  std::string_view payload{};
  uint32_t version = 0;  // Of a record, whose updates are events too. 0 for a plain event.
  bool isDelta = false;
};

// An event, or a write to a record.
struct Publication {
  uint32_t serial;
  const std::string& name;
  std::string payload;
  std::string path{};  // If not empty, the write is a patch that sets this field to the payload.
};

// One step of setting a connection up: send `bytes`, if any, then wait for that many answers.
struct Step {
  std::string bytes;
  size_t answers = 1;
};

// How a connection reaches a server and wraps what it sends.
struct Transport {
  std::string_view subscriberPath = "/";
  std::string_view publisherPath = "/";
  std::string_view subprotocol{};
  bool text = false;
  bool json = false;     // Whether records are JSON, and not MessagePack.
  bool batches = false;  // Whether one WebSocket message may hold many events.
  std::string_view heartbeatReply{};
};

// As much of a server's protocol as publishing and subscribing take. It holds no state. What a server sends is parsed
// as one stream, whatever the WebSocket messages it came in.
class Dialect {
 public:
  virtual ~Dialect() = default;

  virtual Transport transport() const = 0;
  // A Millrace name or selector, as this server writes it.
  virtual std::string spell(std::string name) const { return name; }
  // Not empty if a subscriber opens no WebSocket, but gets this path and waits for one answer in the response.
  virtual std::string streamPath(const std::vector<std::string>& /*names*/) const { return ""; }
  // `names` is empty for a publisher.
  virtual std::vector<Step> setUp(const std::string& token, const std::vector<std::string>& names) const = 0;
  virtual std::string publish(const Publication& publication) const = 0;
  // The first message of `bytes`, which is not empty.
  virtual Message parse(std::string_view bytes) const = 0;
};

std::unique_ptr<Dialect> makeDialect(const Plan& plan);

}  // namespace load
