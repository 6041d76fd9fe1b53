// Expected: atomics at 2 threads.
// A shared_ptr is passed by value for each pixel, so all threads update one reference count.
#include <array>
#include <cstdint>
#include <memory>
#include <thread>
#include <vector>

#include "team.h"

using Palette = std::array<uint32_t, 256>;

// NOLINTNEXTLINE(performance-unnecessary-value-param)
[[gnu::noinline]] static uint32_t get_color(std::shared_ptr<const Palette> palette,
                                            uint32_t pixel) {
  return (*palette)[128 + (pixel % 128)];
}

int main() {
  constexpr uint32_t pixel_count = 3000000;
  const auto palette = std::make_shared<const Palette>();
  const auto thread_count = static_cast<uint32_t>(get_thread_count());
  std::vector<std::jthread> workers;
  workers.reserve(thread_count);
  for (uint32_t index = 0; index < thread_count; ++index) {
    workers.emplace_back([=] {
      for (uint32_t pixel = index; pixel < pixel_count; pixel += thread_count)
        keep_value(get_color(palette, pixel));
    });
  }
}
