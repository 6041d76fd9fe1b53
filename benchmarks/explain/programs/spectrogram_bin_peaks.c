// Expected: conflict_misses at 1 thread.
// Rows of 4096 bytes map each column of the small matrix to one cache set.
#include "team.h"

enum { FRAME_COUNT = 256, BIN_COUNT = 1024, WINDOW_COUNT = 120 };
static uint32_t power[FRAME_COUNT][BIN_COUNT], peaks[WINDOW_COUNT][BIN_COUNT];

__attribute__((noipa)) static uint32_t find_peak(int bin, int frame_count) {
  uint32_t peak = 0;
  for (int frame = 0; frame < frame_count; ++frame)
    if (power[frame][bin] > peak) peak = power[frame][bin];
  return peak;
}

int main(void) {
  uint32_t state = 5;
  for (int frame = 0; frame < FRAME_COUNT; ++frame)
    for (int bin = 0; bin < BIN_COUNT; ++bin) power[frame][bin] = state = next_random(state);
#pragma omp parallel for
  for (int window = 0; window < WINDOW_COUNT; ++window)
    for (int bin = 0; bin < BIN_COUNT; ++bin)
      peaks[window][bin] = find_peak(bin, FRAME_COUNT - window % 4);
  for (int window = 0; window < WINDOW_COUNT; ++window) keep_value(peaks[window][window]);
  return 0;
}
