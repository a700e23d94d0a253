#include "route-cache.h"

#include <bit>

namespace millrace {

// Reads whole words, the last overlapping the one before. With `std::hash` and `memcmp`, finding a short name's route
// would cost more than checking its event.
RouteCache::Key RouteCache::keyOf(Bytes name) {
  const uint8_t* data = name.data();
  const size_t size = name.size();
  if (size >= 8) return {load<uint64_t>(data), load<uint64_t>(data + size - 8), size};
  if (size >= 4) return {load<uint32_t>(data), load<uint32_t>(data + size - 4), size};
  return {bigEndian(name), 0, size};
}

std::optional<size_t> RouteCache::slotOf(Bytes name) const {
  constexpr uint64_t kMultiplier = 0x9e3779b97f4a7c15;
  const Key key = keyOf(name);
  uint64_t hash = key.head * kMultiplier;
  for (size_t at = 8; at + 8 < name.size(); at += 8)
    hash = (std::rotl(hash, 29) ^ load<uint64_t>(&name[at])) * kMultiplier;
  const size_t first = (std::rotl(hash, 29) ^ key.tail) * kMultiplier >> (64 - kSlotBits);

  for (size_t probe = 0; probe < kMaxProbes; probe++) {
    const size_t slot = (first + probe) % slots_.size();
    if (slots_[slot] == 0) return slot;
    const Entry& entry = entries_[slots_[slot] - 1];
    if (entry.key == key && (name.size() <= 16 || std::ranges::equal(entry.name, name))) return slot;
  }
  return std::nullopt;
}

const RouteCache::Route* RouteCache::find(Bytes name) const {
  const std::optional<size_t> slot = slotOf(name);
  return slot && slots_[*slot] != 0 ? &entries_[slots_[*slot] - 1].route : nullptr;
}

void RouteCache::set(Bytes name, const Route& route) {
  if (name.size() > kMaxNameBytes || route.audiences.size() > kMaxAudiences) return;
  if (entries_.size() == kMaxEntries) clear();
  const std::optional<size_t> slot = slotOf(name);
  if (!slot) return;
  if (slots_[*slot] == 0) {
    entries_.push_back({.key = keyOf(name), .route = {}, .name = {name.begin(), name.end()}, .audiences = {}});
    slots_[*slot] = entries_.size();
  }
  Entry& entry = entries_[slots_[*slot] - 1];
  entry.audiences.assign(route.audiences.begin(), route.audiences.end());
  entry.route = {route.access, route.valueBytes, entry.audiences};
}

void RouteCache::clear() {
  slots_.fill(0);
  entries_.clear();
}

}  // namespace millrace
