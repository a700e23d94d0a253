#include "fan-out.h"

#include <algorithm>
#include <utility>

namespace millrace {

void FanOut::publish(const Recipients& recipients, Bytes messages) {
  if (continuesRun(recipients)) {
    run_.end = arena_.add(messages).end;
    return;
  }
  endRun();
  run_ = arena_.add(messages);
  runRecipients_ = recipients;
}

bool FanOut::continuesRun(const Recipients& recipients) const {
  return run_.size() > 0 && recipients.except == runRecipients_.except &&
         recipients.isConflatable == runRecipients_.isConflatable &&
         std::ranges::equal(recipients.audiences, runRecipients_.audiences);
}

void FanOut::endRun() {
  const Range run = std::exchange(run_, {});
  if (run.size() == 0) return;
  const auto [audiences, except, isConflatable] = runRecipients_;
  for (const uint32_t audience : audiences) {
    for (const Audiences::Member member : audiences_.members(audience)) {
      Connection* connection = connections_.find(member.connection);
      if (connection == nullptr || member.connection == except) continue;
      if (isConflatable) {
        connection->enqueueConflatable(run);
      } else {
        connection->enqueue(run);
      }
      scheduler_.schedule(*connection, run.begin);
    }
  }
}

void FanOut::send(Connection& connection, Bytes messages) {
  if (messages.empty()) return;
  endRun();
  const Range range = arena_.add(messages);
  connection.enqueue(range);
  scheduler_.schedule(connection, range.begin);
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
