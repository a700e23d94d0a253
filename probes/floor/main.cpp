// The floor: the least that a batching server can do on this kernel. It unmasks what publishers send into one shared
// buffer and, once per 1 ms window, gives that to each subscriber with one `send`. It checks nothing, knows no names
// and blocks on a full socket, so it serves the load generator and nobody else.
//
// With rooms there is nothing to batch. It looks up each event's name, and sends the event to that room at once.

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "../load/encoding.h"

namespace {

using Clock = std::chrono::steady_clock;

constexpr auto kWindow = std::chrono::milliseconds(1);
constexpr size_t kHeaderRoom = 10;            // The longest header of a frame from a server.
constexpr std::string_view kOk = "\x01\x05";  // Millrace's answer to a subscription.

// The generator always sends the example key of RFC 6455, to which this is the answer.
constexpr std::string_view kUpgraded =
    "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
    "Sec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n\r\n";

class Floor {
 public:
  explicit Floor(int listener) : listener_(listener) { watch(listener); }

  [[noreturn]] void run() {
    auto opened = Clock::now();
    for (;;) {
      while (batch_.size() == kHeaderRoom) {
        poll(std::chrono::hours(1));
        opened = Clock::now();
      }
      while (Clock::now() < opened + kWindow) poll(opened + kWindow - Clock::now());
      // What arrives during a flush has been waiting since the flush began.
      opened = Clock::now();
      flush(subscribers_);
      poll({});
    }
  }

 private:
  // The path of a connection's request decides what its messages are.
  enum class Sends : uint8_t { Request, Batches, RoomName, RoomEvents };

  struct Connection {
    Sends sends = Sends::Request;
    std::string partial;  // The start of a frame.
  };

  void watch(int descriptor) const {
    epoll_event interest{.events = EPOLLIN, .data = {.fd = descriptor}};
    epoll_ctl(epoll_, EPOLL_CTL_ADD, descriptor, &interest);
  }

  void poll(std::chrono::nanoseconds timeout) {
    static std::array<epoll_event, 8192> events;
    const timespec wait{timeout.count() / 1'000'000'000, std::max<int64_t>(timeout.count() % 1'000'000'000, 0)};
    const int count = epoll_pwait2(epoll_, events.data(), events.size(), &wait, nullptr);
    for (int index = 0; index < count; index++) {
      if (events[index].data.fd == listener_) {
        admit();
      } else {
        receive(events[index].data.fd);
      }
    }
  }

  void admit() {
    const int descriptor = accept(listener_, nullptr, nullptr);
    if (descriptor < 0) return;
    if (connections_.size() <= static_cast<size_t>(descriptor)) connections_.resize(descriptor + 1);
    connections_[descriptor] = {};
    watch(descriptor);
  }

  void receive(int descriptor) {
    static std::array<char, size_t{512} * 1024> buffer;
    Connection& connection = connections_[descriptor];
    const size_t held = connection.partial.copy(buffer.data(), buffer.size());
    const ssize_t size = recv(descriptor, buffer.data() + held, buffer.size() - held, 0);
    if (size <= 0) {
      std::erase(subscribers_, descriptor);
      close(descriptor);
      return;
    }
    std::string_view bytes(buffer.data(), held + size);
    if (connection.sends != Sends::Request) {
      while (takeFrame(descriptor, bytes)) {
      }
      connection.partial = bytes;
      return;
    }
    connection.sends = Sends::Batches;
    if (bytes.starts_with("GET /join")) connection.sends = Sends::RoomName;
    if (bytes.starts_with("GET /to-rooms")) connection.sends = Sends::RoomEvents;
    if (bytes.starts_with("GET /subscribe")) subscribers_.push_back(descriptor);
    send(descriptor, kUpgraded.data(), kUpgraded.size(), MSG_NOSIGNAL);
  }

  bool takeFrame(int descriptor, std::string_view& bytes) {
    if (bytes.size() < 2) return false;
    size_t length = static_cast<uint8_t>(bytes[1]) & 0x7fU;
    size_t lengthBytes = 0;
    if (length >= 126) {
      lengthBytes = length == 126 ? 2 : 8;
      length = load::readBigEndian(bytes.substr(2, lengthBytes));
    }
    const size_t headerBytes = 2 + lengthBytes + 4;
    if (bytes.size() < headerBytes + length) return false;
    appendUnmasked(bytes.substr(headerBytes, length), bytes.data() + headerBytes - 4);
    bytes.remove_prefix(headerBytes + length);
    if (connections_[descriptor].sends == Sends::RoomName) join(descriptor);
    if (connections_[descriptor].sends == Sends::RoomEvents) flush(rooms_[nameOfEvent()]);
    return true;
  }

  void appendUnmasked(std::string_view payload, const char* key) {
    batch_ += payload;
    char* bytes = batch_.data() + batch_.size() - payload.size();
    uint32_t mask = 0;
    std::memcpy(&mask, key, 4);
    size_t index = 0;
    for (uint32_t word = 0; index + 4 <= payload.size(); index += 4) {
      std::memcpy(&word, bytes + index, 4);
      word ^= mask;
      std::memcpy(bytes + index, &word, 4);
    }
    for (; index < payload.size(); index++) bytes[index] = static_cast<char>(bytes[index] ^ key[index % 4]);
  }

  void join(int descriptor) {
    rooms_[batch_.substr(kHeaderRoom)].push_back(descriptor);
    batch_.replace(kHeaderRoom, std::string::npos, kOk);
    flush({descriptor});
  }

  // Of the one event in the batch: after its length and its type comes the name, as a short MessagePack string.
  std::string nameOfEvent() const {
    auto bytes = std::string_view(batch_).substr(kHeaderRoom);
    const auto event = load::takeDelimited(bytes).value_or("");
    return std::string(event.substr(2, static_cast<uint8_t>(event.at(1)) & 0x1fU));
  }

  void flush(const std::vector<int>& subscribers) {
    const size_t length = batch_.size() - kHeaderRoom;
    std::string header = "\x82" + load::bigEndian(length, 1);
    if (length >= 126) header = "\x82\x7e" + load::bigEndian(length, 2);
    if (length >= 0x10000) header = "\x82\x7f" + load::bigEndian(length, 8);
    char* frame = batch_.data() + kHeaderRoom - header.size();
    header.copy(frame, header.size());
    for (const int subscriber : subscribers) send(subscriber, frame, header.size() + length, MSG_NOSIGNAL);
    batch_.resize(kHeaderRoom);
  }

  int listener_;
  int epoll_ = epoll_create1(0);
  std::vector<Connection> connections_;  // By descriptor.
  std::vector<int> subscribers_;
  std::unordered_map<std::string, std::vector<int>> rooms_;
  std::string batch_ = std::string(kHeaderRoom, 0);
};

}  // namespace

int main() {
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  const int on = 1;
  setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);  // Accepted sockets inherit it.
  sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  socklen_t size = sizeof address;
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  if (bind(listener, generic, size) < 0 || listen(listener, SOMAXCONN) < 0) {
    std::perror("cannot listen");
    return 1;
  }
  getsockname(listener, generic, &size);
  std::printf("ws://127.0.0.1:%d\n", ntohs(address.sin_port));
  std::fflush(stdout);
  Floor(listener).run();
}
