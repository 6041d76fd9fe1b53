// Expected: imbalance at 2 threads.
// Each level doubles the work, so a static schedule gives nearly all of it to the last thread.
#include "team.h"

enum { LEVEL_COUNT = 12 };

static double compute_area(long interval_count) {
  const double step = 1.0 / (double)interval_count;
  double area = 0;
  for (long i = 0; i < interval_count; ++i) {
    const double t = ((double)i + 0.5) * step, u = 1 - t;
    area += step * (u * u * u + 6 * u * u * t + 9 * u * t * t + 2 * t * t * t);
  }
  return area;
}

int main(void) {
  double areas[LEVEL_COUNT];
#pragma omp parallel for schedule(static)
  for (int level = 0; level < LEVEL_COUNT; ++level) areas[level] = compute_area(4000L << level);
  for (int level = 0; level < LEVEL_COUNT; ++level) keep_value((uint32_t)(areas[level] * 1e6));
  return 0;
}
