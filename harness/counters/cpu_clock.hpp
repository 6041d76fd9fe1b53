#pragma once

#include <sys/types.h>

#include <ctime>

namespace layerprof {

// Linux's CPU-time clocks. getrusage() divides CPU time into user and system time by the timer
// ticks of a thread's entire lifetime, including set-up. `all_ticks` and `user_ticks` give that
// ratio for a short interval.
enum class cpu_clock_t { all_ticks, user_ticks, exact };

// Reads `clock` for the thread or process `id`, where 0 means the caller.
inline double read_cpu_seconds(cpu_clock_t clock, bool is_thread, pid_t id = 0) {
  timespec time{};
  clock_gettime(~id * 8 + (is_thread ? 4 : 0) + static_cast<int>(clock), &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

}  // namespace layerprof
