#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "client.h"

namespace load {

// Drives all clients from one thread. It keeps no time limit of its own: whatever it is doing ends as soon as there is
// something to read on standard input.
class Generator {
 public:
  Generator(const Plan& plan, const Dialect& dialect);

  // Each of these returns a report, as a line of JSON.
  std::string connect();
  std::string playRound(uint32_t events, uint32_t perSecond);
  std::string status() const;

  // Answers heartbeats until there is input.
  void awaitInput();

 private:
  std::vector<std::string> encode(uint32_t from, uint32_t to) const;
  void publish(std::vector<std::string> frames);
  void poll(Nanos timeout);
  std::string report(Nanos cpu);

  Run run_;
  std::deque<Client> clients_;
  uint32_t firstSerial_ = 0;  // Of the current round, or else the next.
  bool hasInput_ = false;
};

}  // namespace load
