// Expected: extra_instructions at 2 threads.
// The directive lacks "for", so every thread simulates all launch angles.
#include <math.h>

#include "team.h"

enum { ANGLE_COUNT = 1600 };

static double simulate_range(double angle) {
  const double step = 0.001;
  double x = 0, y = 0, speed_x = 60 * cos(angle), speed_y = 60 * sin(angle);
  while (y >= 0) {
    speed_x -= 0.1 * speed_x * step;
    speed_y -= (9.81 + 0.1 * speed_y) * step;
    x += speed_x * step;
    y += speed_y * step;
  }
  return x;
}

int main(void) {
  double longest = 0;
#pragma omp parallel reduction(max : longest)
  for (int i = 1; i <= ANGLE_COUNT; ++i) {
    const double range = simulate_range(1.2 * i / ANGLE_COUNT);
    if (range > longest) longest = range;
  }
  keep_value((uint32_t)longest);
  return 0;
}
