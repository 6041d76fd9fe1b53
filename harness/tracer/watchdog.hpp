#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <thread>
#include <utility>

namespace layerprof {

// Starts a thread that calls `on_stall` once `read_progress` has returned the same value for
// `stall_timeout`.
inline std::jthread start_watchdog(std::chrono::duration<double> stall_timeout,
                                   const std::function<std::size_t()>& read_progress,
                                   const std::function<void()>& on_stall) {
  return std::jthread([=](const std::stop_token& stop) {
    // Counting ticks excludes time during which the process is suspended.
    constexpr std::chrono::milliseconds tick{100};
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any never_notified;
    for (std::size_t last_progress = 0, stalled_ticks = 0; stalled_ticks * tick < stall_timeout;) {
      if (never_notified.wait_for(lock, stop, tick, [&] { return stop.stop_requested(); })) return;
      const std::size_t progress = read_progress();
      stalled_ticks = std::exchange(last_progress, progress) == progress ? stalled_ticks + 1 : 0;
    }
    on_stall();
  });
}

}  // namespace layerprof
