// Expected: locks at 2 threads.
// The guard for a query counter stays in scope during the whole read-only nearest-neighbor search.
#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <thread>
#include <vector>

#include "team.h"

static std::array<uint32_t, 8000> addresses;
static std::mutex statistics_mutex;
static uint32_t served_count;

static uint32_t find_nearest(uint32_t x, uint32_t y) {
  const std::scoped_lock guard(statistics_mutex);
  ++served_count;
  uint32_t best = UINT32_MAX;
  for (const uint32_t address : addresses) {
    const uint32_t delta_x = (address & 4095U) - x;
    const uint32_t delta_y = (address >> 20U) - y;
    best = std::min(best, (delta_x * delta_x) + (delta_y * delta_y));
  }
  return best;
}

int main() {
  constexpr uint32_t query_count = 5000;
  uint32_t state = 11;
  for (auto& address : addresses) address = state = next_random(state);
  const auto thread_count = static_cast<uint32_t>(get_thread_count());
  std::vector<std::jthread> workers;
  workers.reserve(thread_count);
  for (uint32_t index = 0; index < thread_count; ++index) {
    workers.emplace_back([=] {
      for (uint32_t query = index; query < query_count; query += thread_count)
        keep_value(find_nearest(query % 4096, query * 7 % 4096));
    });
  }
}
