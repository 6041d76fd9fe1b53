// Expected: allocation at 1 thread.
// Every intersection test returns its small hit record in a new heap allocation.
#include <cstdint>
#include <memory>

#include "team.h"

namespace {
struct Hit {
  uint32_t distance;
  uint32_t material;
};
}  // namespace

[[gnu::noinline]] static std::unique_ptr<Hit> intersect_ray(uint32_t ray) {
  return std::make_unique<Hit>(ray * 7, ray % 8);
}

static void* trace_rays(void* /*argument*/) {
  const auto ray_count = static_cast<uint32_t>(3500000 / get_thread_count());
  for (uint32_t ray = 0; ray < ray_count; ++ray) {
    const auto hit = intersect_ray(ray);
    keep_value(hit->distance + hit->material);
  }
  return nullptr;
}

int main() {
  run_team(trace_rays);
}
