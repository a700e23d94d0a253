#include "audiences.h"

namespace millrace {

void Audiences::join(uint32_t seat, uint32_t audience, Handle connection) {
  if (audience >= members_.size()) members_.resize(audience + 1);
  if (seat >= seats_.size()) seats_.resize(seat + 1);
  seats_[seat] = {audience, static_cast<uint32_t>(members_[audience].size())};
  members_[audience].push_back({connection, seat});
}

void Audiences::leave(uint32_t seat) {
  const auto [audience, position] = seats_[seat];
  std::vector<Member>& members = members_[audience];
  members[position] = members.back();
  seats_[members[position].seat].position = position;
  members.pop_back();
  if (members.size() * 4 < members.capacity()) members.shrink_to_fit();
}

}  // namespace millrace
