// Expected: branch_misses at 1 thread.
// Unsorted vertices go through data-dependent branches that are each taken half of the time.
#include "team.h"

enum { VERTEX_COUNT = 100000, PLANE_COUNT = 80 };
static int16_t xs[VERTEX_COUNT], ys[VERTEX_COUNT];

static void* clip_vertices(void* argument) {
  const int thread_count = get_thread_count();
  for (int plane = (int)(intptr_t)argument; plane < PLANE_COUNT; plane += thread_count) {
    uint32_t left[256] = {0}, below[256] = {0};
    for (int i = 0; i < VERTEX_COUNT; ++i) {
      if (xs[i] < plane) ++left[i & 255];
      if (ys[i] < plane) ++below[i & 255];
    }
    keep_value(left[plane] + below[plane]);
  }
  return NULL;
}

int main(void) {
  uint32_t state = 21;
  for (int i = 0; i < VERTEX_COUNT; ++i) {
    state = next_random(state);
    xs[i] = (int16_t)state;
    ys[i] = (int16_t)(state >> 16);
  }
  run_team(clip_vertices);
  return 0;
}
