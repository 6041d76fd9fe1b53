// Expected: scalar_code at 1 thread.
// The pointers lack restrict and may alias, so the mixing loop is not vectorized.
#include "team.h"

enum { SAMPLE_COUNT = 1024, BUS_COUNT = 64, TRACK_COUNT = 1100 };
static float left[SAMPLE_COUNT], right[SAMPLE_COUNT];

__attribute__((noipa)) static void mix_track(float* bus, const float* first, const float* second,
                                             const float* gains, int sample_count) {
  for (int i = 0; i < sample_count; ++i) bus[i] += first[i] * gains[0] + second[i] * gains[1];
}

int main(void) {
  for (int i = 0; i < SAMPLE_COUNT; ++i) {
    left[i] = (float)(i % 50) / 50;
    right[i] = (float)(i % 70) / 70;
  }
#pragma omp parallel for
  for (int index = 0; index < BUS_COUNT; ++index) {
    float bus[SAMPLE_COUNT] = {0};
    const float gains[2] = {0.25f, 0.01f * (float)index};
    for (int track = 0; track < TRACK_COUNT; ++track)
      mix_track(bus, left, right, gains, SAMPLE_COUNT);
    keep_value((uint32_t)bus[index]);
  }
  return 0;
}
