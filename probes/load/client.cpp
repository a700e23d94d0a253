#include "client.h"

#include <algorithm>
#include <iostream>
#include <stdexcept>

namespace load {
namespace {

std::string printable(std::string_view bytes) {
  std::string text(bytes.substr(0, 300));
  std::ranges::replace_if(
      text, [](char byte) { return byte < ' ' || byte > '~'; }, ' ');
  return text;
}

}  // namespace

Client::Client(Run& run, uint32_t index)
    : run_(run),
      index_(index),
      socket_(run.epoll, index, port(), run.plan.tls),
      steps_(run.dialect.setUp(run.plan.tokens.at(index % run.plan.tokens.size()), subscriptions())) {
  if (const auto stream = run.dialect.streamPath(subscriptions()); isSubscriber() && !stream.empty()) {
    chunks_ = std::make_unique<ChunkReader>();
    steps_ = {Step{}};
    socket_.send(streamRequest(port(), stream));
    return;
  }
  const auto path = isSubscriber() ? run.transport.subscriberPath : run.transport.publisherPath;
  socket_.send(upgradeRequest(port(), path, run.transport.subprotocol));
}

uint16_t Client::port() const {
  const auto& plan = run_.plan;
  if (isSubscriber()) return plan.subscriberPorts.at(index_ % plan.subscriberPorts.size());
  return plan.publisherPorts.at((index_ - plan.subscribers) % plan.publisherPorts.size());
}

std::vector<std::string> Client::subscriptions() const {
  return isSubscriber() ? run_.feed->subscriptions(index_) : std::vector<std::string>{};
}

void Client::onReadable() {
  auto bytes = socket_.read();
  if (!bytes) {
    onClosed();
    return;
  }
  if (round() != nullptr) round()->noteRead(bytes->size(), now());

  using Kind = FrameReader::Piece::Kind;
  while (!bytes->empty()) {
    const auto piece = chunks_ ? chunks_->take(*bytes) : frames_.take(*bytes);
    if (piece.kind == Kind::Data) {
      onData(piece.bytes);
    } else if (piece.kind == Kind::Upgraded) {
      takeNextStep();
    } else if (piece.kind == Kind::Ping) {
      std::string pong;
      appendFrame(pong, Opcode::Pong, piece.bytes);
      send(std::move(pong));
    }
  }
}

void Client::onData(std::string_view bytes) {
  // Finish a cut message by copying a little at a time, so that the rest can be read where it lies.
  constexpr size_t kTopUpBytes = 256;
  while (!partial_.empty() && !bytes.empty()) {
    const size_t held = partial_.size();
    partial_ += bytes.substr(0, kTopUpBytes);
    const size_t taken = takeMessages(partial_);
    bytes.remove_prefix((taken == 0 ? partial_.size() : taken) - held);
    if (taken != 0) partial_.clear();
  }
  partial_ += bytes.substr(takeMessages(bytes));
}

// Handles the whole messages at the front of `bytes`, and returns their size.
size_t Client::takeMessages(std::string_view bytes) {
  size_t taken = 0;
  while (taken < bytes.size()) {
    if (round() != nullptr) taken += round()->acceptKnown(index_, bytes.substr(taken));
    if (taken == bytes.size()) break;
    const Message message = run_.dialect.parse(bytes.substr(taken));
    if (message.kind == Message::Kind::Incomplete) break;
    onMessage(message, bytes.substr(taken, message.size));
    taken += message.size;
  }
  return taken;
}

void Client::onMessage(const Message& message, std::string_view bytes) {
  if (message.kind == Message::Kind::Ignored) return;
  if (message.kind == Message::Kind::Event) {
    if (round() != nullptr) {
      round()->accept(index_, message, bytes);
    } else {
      run_.strays++;
    }
  } else if (message.kind == Message::Kind::Heartbeat) {
    say(run_.transport.heartbeatReply);
  } else if (message.kind == Message::Kind::Answer) {
    if (!ready_ && --awaitedAnswers_ == 0) takeNextStep();
  } else if (!ready_) {
    throw std::runtime_error("the server refused a connection: " + printable(bytes));
  } else if (run_.dropped == 0) {
    std::cerr << "the server said: " << printable(bytes) << '\n';
  }
}

void Client::onClosed() {
  if (!ready_) throw std::runtime_error("the server closed a connection while it was being set up");
  socket_.close();
  dropped_ = true;
  run_.dropped++;
  if (round() != nullptr) round()->stopAwaiting(index_);
}

void Client::takeNextStep() {
  if (steps_.empty()) {
    ready_ = true;
    run_.ready++;
    return;
  }
  if (!steps_.front().bytes.empty()) say(steps_.front().bytes);
  awaitedAnswers_ = steps_.front().answers;
  steps_.erase(steps_.begin());
}

void Client::say(std::string_view bytes) {
  std::string frame;
  appendFrame(frame, opcodeOf(run_.transport), bytes);
  send(std::move(frame));
}

}  // namespace load
