// Expected: extra_instructions at 2 threads.
// Each worker generates the whole random sequence and discards the other workers' draws.
#include <bit>
#include <cstdint>
#include <future>
#include <random>
#include <vector>

#include "team.h"

static uint32_t count_winners(uint32_t index, uint32_t worker_count) {
  constexpr uint32_t draw_count = 11000000;
  // NOLINTNEXTLINE(bugprone-random-generator-seed, cert-msc32-c, cert-msc51-cpp)
  std::minstd_rand generator(2024);
  generator.discard(index);
  uint32_t winner_count = 0;
  for (uint32_t draw = index; draw < draw_count; draw += worker_count) {
    winner_count += std::has_single_bit(generator() & 0xffffU) ? 1U : 0U;
    generator.discard(worker_count - 1);
  }
  return winner_count;
}

int main() {
  const auto worker_count = static_cast<uint32_t>(get_thread_count());
  std::vector<std::future<uint32_t>> results;
  results.reserve(worker_count);
  for (uint32_t index = 0; index < worker_count; ++index)
    results.push_back(std::async(std::launch::async, count_winners, index, worker_count));
  for (auto& result : results) keep_value(result.get());
}
