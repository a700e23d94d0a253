#include "hub.h"

#include <algorithm>
#include <utility>

#include "commands.h"
#include "forwarding.h"

namespace millrace {
namespace {

constexpr uint64_t kLongTurnNs = 4'000'000;
constexpr uint64_t kMaxWritingNs = 8'000'000;
// Hosted connections are written in the next turn, so the clock does not show their cost. This takes about as long.
constexpr size_t kMaxHostedBytes = size_t{8} * 1024 * 1024;

}  // namespace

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
  loop_.wake();
}

void Hub::onWritable(Handle handle) {
  find(handle)->drain();
  loop_.wake();
}

uint32_t Hub::beginTurn() {
  if (!scheduler_.isCatchingUp()) reads_.run();
  isCrossing_ = true;
  return inbox_.seal();
}

std::optional<uint64_t> Hub::endTurn() {
  isCrossing_ = false;
  apply();
  if (scheduler_.isInPass()) writeAfterLongTurn();
  const std::optional<uint64_t> nextFlush = scheduler_.run(loop_.nowNs());
  if (scheduler_.isInPass()) passPausedNs_ = loop_.nowNs();
  if (!nextFlush) deflater_.forgetBatches();
  enforceBudget();
  return reads_.isEmpty() && !inbox_.hasPosts() ? nextFlush : 0;
}

// At one slice a turn, a pass over thousands of sockets would take seconds while other work makes the turns long. So
// it gets about as much time as that work took.
void Hub::writeAfterLongTurn() {
  const uint64_t now = loop_.nowNs();
  if (now - passPausedNs_ < kLongTurnNs) return;
  const uint64_t deadline = now + std::min(now - passPausedNs_, kMaxWritingNs);
  size_t hostedBytes = 0;
  while (scheduler_.isInPass() && hostedBytes < kMaxHostedBytes && loop_.nowNs() < deadline) {
    hostedBytes += scheduler_.writeSlice();
  }
}

bool Hub::isAhead(Handle handle) const {
  const HostedTransport* hosted = isCrossing_ ? nullptr : findHosted(handle);
  return hosted != nullptr && hosted->unreadBytes() > 2 * Inbox::kReadBytes && find(handle)->wantsInput();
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

}  // namespace millrace
