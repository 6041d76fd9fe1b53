// Expected: serial at 2 threads.
// The expensive limiter stage is in a single construct, although the samples are independent.
#include <math.h>

#include "team.h"

enum { BLOCK_COUNT = 12, SAMPLE_COUNT = 200000 };
static float samples[SAMPLE_COUNT];

static void apply_limiter(void) {
  for (int i = 0; i < SAMPLE_COUNT; ++i) samples[i] = tanhf(1.5f * samples[i]);
}

int main(void) {
#pragma omp parallel
  for (int block = 0; block < BLOCK_COUNT; ++block) {
#pragma omp for
    for (int i = 0; i < SAMPLE_COUNT; ++i) samples[i] = (float)((i + block) & 1023) / 512 - 1;
#pragma omp single
    {
      apply_limiter();
      keep_value((uint32_t)(100 * fabsf(samples[block])));
    }
  }
  return 0;
}
