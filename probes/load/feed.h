#pragma once

#include <charconv>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <vector>

#include "dialect.h"
#include "plan.h"

namespace load {

// What is published. Every event of a run has a serial number, which decides its topic and begins its payload.
class Feed {
 public:
  Feed(const Plan& plan, const Dialect& dialect) {
    if (plan.payloadBytes < kSerialDigits) throw std::runtime_error("a payload needs at least 8 bytes");
    padding_.assign(plan.payloadBytes - kSerialDigits, 'x');
    for (uint32_t topic = 0; topic < plan.topics; topic++) names_.push_back(dialect.spell(plan.prefix + pair(topic)));
  }

  const std::vector<std::string>& names() const { return names_; }
  const std::string& name(uint32_t serial) const { return names_[serial % names_.size()]; }

  std::string payload(uint32_t serial) const {
    std::string digits(kSerialDigits, '0');
    for (size_t index = kSerialDigits; serial != 0; serial /= 16) digits[--index] = "0123456789abcdef"[serial % 16];
    return digits + padding_;
  }

  // The serial number of a received event. Throws unless its name and payload are those that were sent.
  uint32_t identify(const Message& event) const {
    const auto digits = event.payload.substr(0, kSerialDigits);
    uint32_t serial = 0;
    const char* end = std::from_chars(digits.begin(), digits.end(), serial, 16).ptr;
    if (end != digits.begin() + kSerialDigits || event.payload.substr(kSerialDigits) != padding_ ||
        event.name != name(serial)) {
      throw std::runtime_error("an event arrived changed: " + std::string(event.name));
    }
    return serial;
  }

 private:
  static constexpr size_t kSerialDigits = 8;

  // Six letters, like a currency pair.
  static std::string pair(uint32_t topic) {
    std::string letters(6, 'a');
    for (size_t index = letters.size(); topic != 0; topic /= 26) letters[--index] = static_cast<char>('a' + topic % 26);
    return letters;
  }

  std::vector<std::string> names_;
  std::string padding_;
};

}  // namespace load
