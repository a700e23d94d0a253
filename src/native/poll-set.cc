#include "poll-set.h"

#include <poll.h>

#ifdef __linux__
#include <sys/epoll.h>
#endif

namespace millrace {

#ifdef __linux__

int openPollSet() { return epoll_create1(EPOLL_CLOEXEC); }

bool addToPollSet(int set, int socket) {
  epoll_event event{.events = EPOLLIN, .data = {.fd = socket}};
  return epoll_ctl(set, EPOLL_CTL_ADD, socket, &event) == 0;
}

std::vector<int> takeReady(int set, size_t most) {
  std::vector<epoll_event> events(most);
  const int count = epoll_wait(set, events.data(), static_cast<int>(most), 0);
  std::vector<int> sockets;
  for (int at = 0; at < count; at++) {
    const int socket = events[at].data.fd;
    epoll_ctl(set, EPOLL_CTL_DEL, socket, nullptr);
    sockets.push_back(socket);
  }
  return sockets;
}

#else

int openPollSet() { return -1; }
bool addToPollSet(int /*set*/, int /*socket*/) { return false; }
std::vector<int> takeReady(int /*set*/, size_t /*most*/) { return {}; }

#endif

std::vector<uint8_t> haveInput(std::span<const int32_t> sockets) {
  std::vector<pollfd> polls;
  polls.reserve(sockets.size());
  for (const int socket : sockets) polls.push_back({.fd = socket, .events = POLLIN, .revents = 0});
  poll(polls.data(), static_cast<nfds_t>(polls.size()), 0);
  std::vector<uint8_t> answers;
  answers.reserve(polls.size());
  for (const pollfd& each : polls) answers.push_back((each.revents & POLLIN) != 0 ? 1 : 0);
  return answers;
}

}  // namespace millrace
