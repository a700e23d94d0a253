#pragma once

#include "deepstream.h"

namespace load {

// deepstream's records, written as its `setData` does: whatever the version, and without acknowledgement.
class DeepstreamRecords : public Deepstream {
 public:
  std::string publish(const Publication& write) const override {
    const std::string anyVersion = kVersion + std::string(9, '\xff') + '\x01';
    return message(kRecord, kCreateAndUpdate, field(kData, write.payload) + field(kName, write.name) + anyVersion);
  }

 private:
  static constexpr char kRecord = 5;
  static constexpr char kCreateAndUpdate = 16, kUpdate = 18, kSubscribeToRecords = 25;
  static constexpr char kVersion = 0x68;

  std::string subscribe(const std::string& fields) const override {
    return message(kRecord, kSubscribeToRecords, fields);
  }

  Message parseDelivery(char topic, char action, std::string_view fields, size_t size) const override {
    if (topic == kRecord && action == kSubscribeToRecords) return {Message::Kind::Answer, size};
    if (topic != kRecord || action != kUpdate) return {Message::Kind::Refusal, size};
    const auto json = takeField(fields);
    const auto name = takeField(fields);
    // The version comes last, and no run takes it past one byte.
    return {Message::Kind::Event, size, name, json, static_cast<uint8_t>(fields.back())};
  }
};

}  // namespace load
