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
  /// The first and last bytes of a name. They are all of it if it has up to 16.
  struct Key {
    uint64_t head;
    uint64_t tail;
    size_t size;

    bool operator==(const Key&) const = default;
  };

  struct Entry {
    Key key;
    Route route;
    Buffer name;
    std::vector<uint32_t> audiences;
  };

  /// Clients choose the names, so a search ends after this many slots, however many names have the same hash.
  static constexpr size_t kMaxProbes = 8;
  static constexpr size_t kSlotBits = 13;
  static constexpr size_t kMaxEntries = 2048;
  static constexpr size_t kMaxNameBytes = 256;
  static constexpr size_t kMaxAudiences = 32;

  static Key keyOf(Bytes name);
  /// The slot that has `name`, or else the free one where it belongs.
  [[nodiscard]] std::optional<size_t> slotOf(Bytes name) const;

  /// A hash table with linear probing. A slot holds an index of `entries_` plus one, or 0.
  std::array<uint16_t, 1 << kSlotBits> slots_{};
  std::vector<Entry> entries_;
};

}  // namespace millrace
