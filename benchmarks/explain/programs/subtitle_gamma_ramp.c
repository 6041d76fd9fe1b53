// Expected: library_call at 1 thread.
// pow is called for every pixel, although a table of 256 entries would cover all inputs.
#include <math.h>

#include "team.h"

enum { PIXEL_COUNT = 16384, CAPTION_COUNT = 180 };
static uint8_t coverage[PIXEL_COUNT];

static void* correct_captions(void* argument) {
  const int thread_count = get_thread_count();
  for (int caption = (int)(intptr_t)argument; caption < CAPTION_COUNT; caption += thread_count) {
    uint32_t brightness = 0;
    for (int i = 0; i < PIXEL_COUNT; ++i)
      brightness += (uint32_t)(255 * pow(coverage[i] * (1.0 / 255), 2.2));
    keep_value(brightness);
  }
  return NULL;
}

int main(void) {
  for (int i = 0; i < PIXEL_COUNT; ++i) coverage[i] = (uint8_t)(1 + i % 254);
  run_team(correct_captions);
  return 0;
}
