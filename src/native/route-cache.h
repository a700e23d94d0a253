#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "bytes.h"

namespace millrace {

/// What JavaScript decided about recent names of events, so that the core can publish further events of those names
/// without asking. It may forget any of them, which only sends an event back to JavaScript.
class RouteCache {
 public:
  struct Route {
    /// JavaScript's number for the access that may emit to the name.
    uint32_t access = 0;
    /// The limit on an event's value.
    uint32_t valueBytes = 0;
    std::span<const uint32_t> audiences;
  };

  /// A route's audiences are valid until the next `set` or `clear`.
  [[nodiscard]] const Route* find(Bytes name) const;
  void set(Bytes name, const Route& route);
  void clear();

 private:
  struct Entry {
    Buffer name;
    std::vector<uint32_t> audiences;
    Route route;
  };

  /// Clients choose the names, so a search ends after this many slots, however many names have the same hash.
  static constexpr size_t kMaxProbes = 8;
  static constexpr size_t kSlots = 8192;
  static constexpr size_t kMaxEntries = kSlots / 4;
  static constexpr size_t kMaxNameBytes = 256;
  static constexpr size_t kMaxAudiences = 32;

  /// The slot that has `name`, or else the free one where it belongs.
  [[nodiscard]] std::optional<size_t> slotOf(Bytes name) const;

  /// A hash table with linear probing. A slot holds an index of `entries_` plus one, or 0.
  std::array<uint16_t, kSlots> slots_{};
  std::vector<Entry> entries_;
};

}  // namespace millrace
