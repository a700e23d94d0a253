#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

// A set of sockets that the event loop does not watch, and that can be asked which of them have input or have hung up.
// It is a descriptor, which its owner closes. A socket that closes leaves the set.

namespace millrace {

/// Negative if no descriptor is left, and on any system but Linux.
int openPollSet();
/// Returns whether the socket was added.
bool addToPollSet(int set, int socket);
/// Removes and returns up to `most` sockets that are ready, without waiting. They come in the order of their readiness.
std::vector<int> takeReady(int set, size_t most);

/// Needs no set. Says for each socket, without waiting, whether it has input. A negative descriptor has none.
std::vector<uint8_t> haveInput(std::span<const int32_t> sockets);

}  // namespace millrace
