// Expected: division at 1 thread.
// Every amount is divided by the same 64-bit rate instead of multiplied by its reciprocal.
#include "team.h"

enum { ENTRY_COUNT = 2048, RATE_COUNT = 2800 };
static int64_t amounts[ENTRY_COUNT];

static int64_t convert_amounts(int64_t rate) {
  int64_t total = 0;
  for (int i = 0; i < ENTRY_COUNT; ++i) total += amounts[i] * 1000000 / rate;
  return total;
}

int main(void) {
  uint32_t state = 3;
  for (int i = 0; i < ENTRY_COUNT; ++i) amounts[i] = state = next_random(state);
  int64_t total = 0;
#pragma omp parallel for reduction(+ : total)
  for (int day = 0; day < RATE_COUNT; ++day) total += convert_amounts(1080000 + 7 * day);
  keep_value((uint32_t)total);
  return 0;
}
