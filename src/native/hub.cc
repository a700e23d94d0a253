#include "hub.h"

#include <algorithm>
#include <utility>

#include "commands.h"
#include "forwarding.h"

namespace millrace {
namespace {

constexpr uint64_t kLongTurnNs = 4'000'000;
constexpr uint64_t kMaxWritingNs = 8'000'000;

}  // namespace

Hub::Hub(uv_loop_t* loop, const Settings& settings, const Memory& memory, std::function<void(uint32_t)> cross)
    : loop_(loop), settings_(settings), memory_(memory), cross_(std::move(cross)) {
  uv_check_start(endOfTurn_.get(), [](uv_check_t* check) { static_cast<Hub*>(check->data)->turn(); });
  endOfTurn_.unref();
}

Handle Hub::adopt(Format format, const MakeTransport& make) {
  if (connections_.isFull()) return kNoHandle;
  const Handle adopted = connections_.add([&](Handle handle) {
    return std::make_unique<Connection>(handle, format, make({handle, *this, inbox_, budget_}), context_);
  });
  if (!find(adopted)->transport().isOpen()) {
    connections_.remove(adopted);
    return kNoHandle;
  }
  find(adopted)->setPaused(false);
  return adopted;
}

Handle Hub::host(Format format) {
  if (connections_.isFull()) return kNoHandle;
  return connections_.add([&](Handle handle) {
    Transport::Listener& listener = *this;
    auto stream = std::make_unique<HostedTransport>(handle, listener, inbox_, budget_);
    return std::make_unique<Connection>(handle, format, std::move(stream), context_);
  });
}

HostedTransport* Hub::findHosted(Handle handle) const {
  const Connection* connection = find(handle);
  return connection == nullptr ? nullptr : static_cast<HostedTransport*>(&connection->transport());
}

void Hub::remove(Connection& connection) {
  inbox_.post(Notice::Closed, connection.handle());
  connections_.remove(connection.handle());
}

void Hub::setPaused(Connection& connection, bool isPaused) {
  connection.setPaused(isPaused);
  if (!isPaused && connection.holdsInput()) onReadable(connection.handle());
}

void Hub::onReadable(Handle handle) {
  reads_.add(*find(handle));
  wake();
}

void Hub::onWritable(Handle handle) {
  find(handle)->drain();
  wake();
}

void Hub::turn() {
  if (!scheduler_.isCatchingUp()) reads_.run();
  isCrossing_ = true;
  if (const uint32_t notices = inbox_.seal(); notices > 0) cross_(notices);
  isCrossing_ = false;
  apply();
  if (scheduler_.isInPass()) writeAfterLongTurn();
  const std::optional<uint64_t> nextFlush = scheduler_.run(uv_hrtime());
  if (scheduler_.isInPass()) passPausedNs_ = uv_hrtime();
  if (!nextFlush) deflater_.forgetBatches();
  enforceBudget();
  sleepFor(reads_.isEmpty() && !inbox_.hasPosts() ? nextFlush : 0);
}

// At one slice a turn, a pass over thousands of sockets would take seconds while other work makes the turns long. So
// it gets about as much time as that work took.
void Hub::writeAfterLongTurn() {
  const uint64_t now = uv_hrtime();
  if (now - passPausedNs_ < kLongTurnNs) return;
  const uint64_t deadline = now + std::min(now - passPausedNs_, kMaxWritingNs);
  while (scheduler_.isInPass() && uv_hrtime() < deadline) scheduler_.writeSlice();
}

void Hub::keepUpWith(Handle handle) {
  const auto isAhead = [&] {
    const HostedTransport* hosted = findHosted(handle);
    return hosted != nullptr && hosted->unreadBytes() > 2 * Inbox::kReadBytes && find(handle)->wantsInput();
  };
  while (!isCrossing_ && isAhead()) turn();
}

void Hub::apply(uint32_t words, Bytes data) {
  applyCommands(*this, memory_.commands.subspan(1, words), data);
  if (scheduler_.isOverfull()) scheduler_.beginPass();
  while (scheduler_.isOverfull()) {
    scheduler_.writeSlice();
    enforceBudget();
  }
}

// Sheds those who hold the most, down to three quarters of the budget, so that the search is rarely needed.
void Hub::enforceBudget() {
  if (budget_.usedBytes <= settings_.bufferedBytes) return;
  const size_t quarter = settings_.bufferedBytes / 4;
  std::vector<Connection*> holders = connections_.all();
  std::erase_if(holders, [](const Connection* connection) { return connection->heldBytes() == 0; });
  std::ranges::sort(holders, std::greater(), &Connection::heldBytes);

  size_t sparedBytes = 0;
  for (Connection* holder : holders) {
    if (budget_.usedBytes <= 3 * quarter) return;
    holder->shed(Fault::OverBudget);
    // The reason can only follow the frame under way. Keeping those frames must not cost others their connections.
    if (const size_t kept = holder->heldBytes(); sparedBytes + kept <= quarter) {
      sparedBytes += kept;
    } else {
      remove(*holder);
    }
  }
}

uint32_t Hub::forward(uint32_t first, uint32_t end, Handle connection, uint32_t access) {
  Forwarding forwarding(routes_, fanOut_, access);
  uint32_t index = first;
  while (index < end && forwarding.add(inbox_.pairAt(index, connection))) index++;
  forwarding.finish();
  return index - first;
}

size_t Hub::forwardBatch(Bytes messages, uint32_t access) {
  Forwarding forwarding(routes_, fanOut_, access);
  size_t at = 0;
  for (size_t size = 0; at < messages.size(); at += size) {
    size = LengthPrefix::of(messages.subspan(at)).messageBytes();
    if (size > messages.size() - at || !forwarding.add(messages.subspan(at, size))) break;
  }
  forwarding.finish();
  return at;
}

void Hub::wake() {
  uv_idle_start(awake_.get(), [](uv_idle_t* /*idle*/) {});
}

void Hub::sleepFor(std::optional<uint64_t> nanoseconds) {
  uv_timer_stop(alarm_.get());
  if (nanoseconds == 0) {
    wake();
    return;
  }
  uv_idle_stop(awake_.get());
  if (!nanoseconds) return;
  const uint64_t milliseconds = (*nanoseconds + 999'999) / 1'000'000;
  uv_update_time(loop_);
  uv_timer_start(
      alarm_.get(), [](uv_timer_t* timer) { static_cast<Hub*>(timer->data)->wake(); }, milliseconds, 0);
}

}  // namespace millrace
