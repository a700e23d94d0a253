#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace load {

// What one run of the generator does. Each field is an argument of the form `name=value`.
struct Plan {
  std::string dialect;
  // On 127.0.0.1: load goes nowhere else. Separated by commas; connections take them in turn.
  std::vector<uint16_t> subscriberPorts;
  std::vector<uint16_t> publisherPorts;
  bool tls = false;
  uint32_t subscribers = 0;
  uint32_t publishers = 0;
  uint32_t topics = 0;
  std::string prefix;     // Of every topic's name, such as "fx/".
  std::string subscribe;  // "exact" for every topic by name, "own" for one topic each, or a selector of all topics.
  uint32_t payloadBytes = 0;
  uint32_t recordsEach =
      0;  // Takes the place of the two above: the topics are records, and a subscriber holds so many.
  // If given, the records are `Documents` of this shape and size instead of quotes, and are written one at a time.
  std::string shape;
  uint32_t items = 0;
  std::vector<std::string> tokens;  // Read from a file, one a line. Connections take them in turn.

  bool hasRooms() const { return subscribe == "own"; }
  bool hasSelector() const { return subscribe.ends_with('*'); }

  static Plan parse(int argc, char** argv);
};

}  // namespace load
