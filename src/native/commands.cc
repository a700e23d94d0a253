#include "commands.h"

#include "hub.h"

namespace millrace {
namespace {

class Operands {
 public:
  Operands(std::span<const uint32_t> words, Bytes data) : words_(words), data_(data) {}

  [[nodiscard]] bool empty() const { return words_.empty(); }
  uint32_t word() { return take(words_, 1)[0]; }
  std::span<const uint32_t> words() { return take(words_, word()); }

  Bytes bytes() {
    const uint32_t offset = word();
    return data_.subspan(offset, word());
  }

 private:
  std::span<const uint32_t> words_;
  Bytes data_;
};

void applyToConnection(Hub& hub, Command command, Operands& operands) {
  hub.fanOut().endRun();
  Connection* connection = hub.find(operands.word());
  const Bytes bytes = command <= Command::Close || command == Command::SendAhead ? operands.bytes() : Bytes();
  const uint32_t detail = command == Command::SendFrame || command == Command::Close ? operands.word() : 0;
  if (connection == nullptr) return;

  switch (command) {
    case Command::Send:
    case Command::SendAhead:
      hub.fanOut().send(*connection, bytes, command == Command::SendAhead);
      break;
    case Command::SendFrame:
      connection->sendFrame(static_cast<Opcode>(detail), bytes);
      break;
    case Command::SendLines:
      connection->sendLines(bytes);
      break;
    case Command::Close:
      connection->close(bytes.first(detail), bytes.subspan(detail));
      break;
    case Command::Abort:
      hub.remove(*connection);
      break;
    case Command::NotifyWhenDrained:
      connection->notifyWhenDrained();
      break;
    case Command::TakeGroups:
      connection->takesGroups = true;
      break;
    case Command::Widen:
      connection->widen();
      break;
    default:
      hub.setPaused(*connection, command == Command::Pause);
  }
}

}  // namespace

void applyCommands(Hub& hub, std::span<const uint32_t> words, Bytes data) {
  FanOut& fanOut = hub.fanOut();
  Operands operands(words, data);
  while (!operands.empty()) {
    const auto command = static_cast<Command>(operands.word());
    if (command == Command::Publish) {
      const Bytes messages = operands.bytes();
      const Handle except = operands.word();
      const bool isConflatable = operands.word() != 0;
      fanOut.publish({operands.words(), except, isConflatable}, messages);
    } else if (command == Command::Join) {
      const uint32_t seat = operands.word();
      const uint32_t audience = operands.word();
      fanOut.join(seat, audience, operands.word());
    } else if (command == Command::Leave) {
      fanOut.leave(operands.word());
    } else if (command == Command::Exclude) {
      fanOut.exclude(operands.words());
    } else if (command == Command::BeginGroup) {
      fanOut.beginGroup();
    } else if (command == Command::EndGroup) {
      fanOut.endGroup();
    } else if (command == Command::CacheRoute) {
      const Bytes event = operands.bytes();
      hub.routes().set(nameOf(event), {operands.word(), operands.word(), operands.words()});
    } else if (command == Command::ClearRoutes) {
      hub.routes().clear();
    } else if (command == Command::Meter) {
      Connection* connection = hub.find(operands.word());
      const Connection::Meter meter{operands.word(), operands.word(), operands.word()};
      if (connection != nullptr) fanOut.setMeter(*connection, meter);
    } else {
      applyToConnection(hub, command, operands);
    }
  }
  fanOut.endRun();
}

}  // namespace millrace
