#include "route-cache.h"

#include <cstring>

namespace millrace {
namespace {

// Takes eight bytes at a time, the last eight overlapping those before. `std::hash` is twice as slow on short names.
uint32_t hashOf(Bytes name) {
  constexpr uint64_t kMultiplier = 0x9e3779b97f4a7c15;
  if (name.size() < 8) return bigEndian(name) * kMultiplier >> 40;
  uint64_t hash = 0;
  for (size_t at = 0; at < name.size(); at += 8) {
    uint64_t word = 0;
    std::memcpy(&word, &name[std::min(at, name.size() - 8)], 8);
    hash = (hash ^ word) * kMultiplier;
    hash ^= hash >> 32;
  }
  return hash * kMultiplier >> 40;
}

}  // namespace

std::optional<size_t> RouteCache::slotOf(Bytes name) const {
  const size_t first = hashOf(name);
  for (size_t probe = 0; probe < kMaxProbes; probe++) {
    const size_t slot = (first + probe) % kSlots;
    if (slots_[slot] == 0 || std::ranges::equal(entries_[slots_[slot] - 1].name, name)) return slot;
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
    entries_.emplace_back().name.assign(name.begin(), name.end());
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
