#include "fan-out.h"

#include <algorithm>
#include <utility>

namespace millrace {

void FanOut::publish(const Recipients& recipients, Bytes messages, size_t count) {
  if (continuesRun(recipients)) {
    run_.end = arena_.add(messages).end;
    runMessages_ += count;
    return;
  }
  endRun();
  if (isGrouping_) begin_ = arena_.add(kBeginMessage);
  run_ = arena_.add(messages);
  runMessages_ = count;
  runRecipients_ = recipients;
  if (!hasExcluded_) return;
  endRun();
  hasExcluded_ = false;
  round_++;
}

void FanOut::exclude(std::span<const uint32_t> audiences) {
  endRun();
  for (const uint32_t audience : audiences) {
    for (const Audiences::Member member : audiences_.members(audience)) {
      const uint32_t slot = HandleTable<Connection>::slotOf(member.connection);
      if (slot >= exclusions_.size()) exclusions_.resize(slot + 1);
      exclusions_[slot] = {member.connection, round_};
      hasExcluded_ = true;
    }
  }
}

bool FanOut::isExcluded(Handle connection) const {
  const uint32_t slot = HandleTable<Connection>::slotOf(connection);
  return slot < exclusions_.size() && exclusions_[slot].round == round_ && exclusions_[slot].connection == connection;
}

bool FanOut::continuesRun(const Recipients& recipients) const {
  return run_.size() > 0 && recipients.except == runRecipients_.except &&
         recipients.isConflatable == runRecipients_.isConflatable &&
         areAlike(recipients.audiences, runRecipients_.audiences);
}

bool FanOut::areAlike(std::span<const uint32_t> these, std::span<const uint32_t> those) const {
  return std::ranges::equal(these, those,
                            [this](uint32_t one, uint32_t other) { return audiences_.areAlike(one, other); });
}

void FanOut::endRun() {
  const Range run = std::exchange(run_, {});
  if (run.size() == 0) return;
  const auto [audiences, except, isConflatable] = runRecipients_;
  const bool hasExcluded = hasExcluded_;
  const bool isGrouping = isGrouping_;
  size_t reached = 0;
  for (const uint32_t audience : audiences) {
    for (const Audiences::Member member : audiences_.members(audience)) {
      Connection* connection = connections_.find(member.connection);
      if (connection == nullptr || member.connection == except) continue;
      if (hasExcluded && isExcluded(member.connection)) continue;
      if (isGrouping) addToGroup(*connection);
      if (isConflatable ? connection->enqueueConflatable(run) : connection->enqueue(run)) reached++;
      scheduler_.schedule(*connection, run.begin);
    }
  }
  deliveries_ += reached * runMessages_;
}

void FanOut::beginGroup() {
  endRun();
  isGrouping_ = true;
}

void FanOut::addToGroup(Connection& connection) {
  if (!connection.takesGroups || std::exchange(connection.isInGroup, true)) return;
  grouped_.push_back(connection.handle());
  connection.enqueueBoundary(begin_, RunKind::Begin);
  scheduler_.schedule(connection, begin_.begin);
}

void FanOut::endGroup() {
  endRun();
  isGrouping_ = false;
  if (grouped_.empty()) return;
  const Range end = arena_.add(kEndMessage);
  for (const Handle handle : grouped_) {
    Connection* connection = connections_.find(handle);
    if (connection == nullptr) continue;
    connection->isInGroup = false;
    connection->enqueueBoundary(end, RunKind::End);
    scheduler_.schedule(*connection, end.begin);
  }
  grouped_.clear();
}

void FanOut::send(Connection& connection, Bytes messages, bool isAhead) {
  if (messages.empty()) return;
  endRun();
  const Range range = arena_.add(messages);
  if (isAhead) {
    connection.enqueueAhead(range);
  } else {
    connection.enqueue(range);
  }
  scheduler_.schedule(connection, range.begin);
}

void FanOut::setMeter(Connection& connection, const Connection::Meter& meter) {
  endRun();
  if (connection.setMeter(meter)) scheduler_.schedule(connection, arena_.end());
}

void FanOut::join(uint32_t seat, uint32_t audience, Handle connection) {
  endRun();
  audiences_.join(seat, audience, connection);
}

void FanOut::leave(uint32_t seat) {
  endRun();
  audiences_.leave(seat);
}

}  // namespace millrace
