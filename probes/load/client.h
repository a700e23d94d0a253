#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "dialect.h"
#include "event-stream.h"
#include "feed.h"
#include "plan.h"
#include "round.h"
#include "socket.h"
#include "websocket.h"

namespace load {

// What all the clients of a run share.
struct Run {
  const Plan& plan;
  const Dialect& dialect;
  Transport transport;
  std::unique_ptr<Feed> feed;
  int epoll;
  std::unique_ptr<Round> round{};  // Null between rounds.
  uint64_t strays = 0;             // Events that came between rounds.
  uint32_t ready = 0;              // Clients that have finished setting up.
  uint32_t dropped = 0;            // Clients that the server has closed since.
};

// One connection. Indexes below the plan's count of subscribers subscribe; the rest publish.
class Client {
 public:
  Client(Run& run, uint32_t index);

  void onReadable();
  void onWritable() { socket_.flush(); }
  void send(std::string frames) { socket_.send(std::move(frames)); }
  bool isDropped() const { return dropped_; }

 private:
  bool isSubscriber() const { return index_ < run_.plan.subscribers; }
  Round* round() const { return isSubscriber() ? run_.round.get() : nullptr; }
  uint16_t port() const;
  std::vector<std::string> subscriptions() const;

  void onData(std::string_view bytes);
  size_t takeMessages(std::string_view bytes);
  void onMessage(const Message& message, std::string_view bytes);
  void onClosed();
  void takeNextStep();
  void say(std::string_view bytes);

  Run& run_;
  uint32_t index_;
  Socket socket_;
  FrameReader frames_;
  std::unique_ptr<ChunkReader> chunks_;  // Replaces the frames for a subscriber that reads a stream.
  std::string partial_;                  // The start of a message whose end has not arrived.
  std::vector<Step> steps_;              // Those not yet begun.
  size_t awaitedAnswers_ = 0;
  bool ready_ = false;
  bool dropped_ = false;
};

inline Opcode opcodeOf(const Transport& transport) { return transport.text ? Opcode::Text : Opcode::Binary; }

}  // namespace load
