// Expected: true_sharing at 2 threads.
// All workers record every scanned sector in the same fields of one status structure.
#include "team.h"

enum { SECTOR_COUNT = 32000000 };
static volatile struct {
  uint32_t scanned_count;
  uint32_t last_sector;
  uint32_t is_canceled;
} status __attribute__((aligned(64)));

static void* scan_sectors(void* argument) {
  const uint32_t share = SECTOR_COUNT / (uint32_t)get_thread_count();
  const uint32_t first = share * (uint32_t)(intptr_t)argument;
  uint32_t damaged_count = 0;
  for (uint32_t sector = first; sector < first + share && !status.is_canceled; ++sector) {
    damaged_count += next_random(sector) < 1000;
    status.last_sector = sector;
    status.scanned_count += 1;
  }
  keep_value(damaged_count);
  return NULL;
}

int main(void) {
  run_team(scan_sectors);
  return 0;
}
