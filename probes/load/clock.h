#pragma once

#include <cstdint>
#include <ctime>

namespace load {

using Nanos = int64_t;

constexpr Nanos kMillisecond = 1'000'000;
constexpr Nanos kSecond = 1000 * kMillisecond;

inline Nanos readClock(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return time.tv_sec * kSecond + time.tv_nsec;
}

inline Nanos now() { return readClock(CLOCK_MONOTONIC); }
inline Nanos cpuUsed() { return readClock(CLOCK_PROCESS_CPUTIME_ID); }
inline double toMs(Nanos span) { return static_cast<double>(span) / kMillisecond; }

}  // namespace load
