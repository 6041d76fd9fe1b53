// Expected: false_sharing at 2 threads.
// The counters are indexed by class first, so the threads' counters of a class share a cache line.
#include <omp.h>

#include "team.h"

enum { CLASS_COUNT = 8, PACKET_COUNT = 8192, CAPTURE_COUNT = 6500 };
static uint16_t lengths[PACKET_COUNT];
static _Alignas(64) uint64_t byte_counts[CLASS_COUNT][MAX_THREAD_COUNT];

int main(void) {
  uint32_t state = 9;
  for (int i = 0; i < PACKET_COUNT; ++i) {
    state = next_random(state);
    lengths[i] = (uint16_t)(state % 2048);
  }
#pragma omp parallel
  {
    const int thread = omp_get_thread_num();
#pragma omp for
    for (int capture = 0; capture < CAPTURE_COUNT; ++capture)
      for (int i = 0; i < PACKET_COUNT; ++i) byte_counts[lengths[i] / 256][thread] += lengths[i];
  }
  for (int i = 0; i < CLASS_COUNT; ++i) keep_value((uint32_t)byte_counts[i][0]);
  return 0;
}
