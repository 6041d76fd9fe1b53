// Expected: serial at 2 threads.
// Only the cheap key computation is parallel, while the sort that dominates runs on one thread.
#include <algorithm>
#include <cstdint>
#include <vector>

#include "team.h"

static uint32_t spread_bits(uint32_t value) {
  value &= 0x3ffU;
  value = (value | (value << 16U)) & 0x030000ffU;
  value = (value | (value << 8U)) & 0x0300f00fU;
  value = (value | (value << 4U)) & 0x030c30c3U;
  return (value | (value << 2U)) & 0x09249249U;
}

int main() {
  constexpr uint32_t voxel_count = 700000;
  std::vector<uint32_t> keys(voxel_count);
#pragma omp parallel for
  for (uint32_t i = 0; i < voxel_count; ++i) {
    const uint32_t position = next_random((i + 1) * 2654435761U);
    keys[i] = spread_bits(position) | (spread_bits(position >> 10U) << 1U) |
              (spread_bits(position >> 20U) << 2U);
  }
  std::ranges::sort(keys);
  keep_value(keys[voxel_count / 2]);
}
