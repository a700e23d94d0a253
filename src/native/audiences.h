#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "handle.h"

namespace millrace {

/// Sets of connections that get the same messages. JavaScript decides what an audience stands for, and numbers both
/// audiences and seats from 0, reusing numbers. A seat is one membership: it makes leaving take constant time.
class Audiences {
 public:
  struct Member {
    Handle connection;
    uint32_t seat;
  };

  void join(uint32_t seat, uint32_t audience, Handle connection);
  /// `seat` must be taken.
  void leave(uint32_t seat);

  /// May hold a connection twice, or one that has closed.
  [[nodiscard]] std::span<const Member> members(uint32_t audience) const {
    return audience < members_.size() ? members_[audience] : std::span<const Member>();
  }

  /// Whether both hold the same connections in the same order, as when clients subscribe to the same list of names.
  [[nodiscard]] bool areAlike(uint32_t one, uint32_t other) const {
    return one == other ||
           std::ranges::equal(members(one), members(other), {}, &Member::connection, &Member::connection);
  }

 private:
  struct Seat {
    uint32_t audience;
    uint32_t position;
  };

  std::vector<std::vector<Member>> members_;
  std::vector<Seat> seats_;
};

}  // namespace millrace
