// Expected: false_sharing at 2 threads.
// The workers' generator states and tallies are adjacent in one array, without padding.
#include "team.h"

enum { ROLL_COUNT = 16000000 };
typedef struct {
  uint32_t state;
  uint32_t face_counts[6];
} Worker;
static _Alignas(64) Worker workers[MAX_THREAD_COUNT];

__attribute__((noipa)) static void roll_die(Worker* worker) {
  worker->state = next_random(worker->state);
  ++worker->face_counts[((uint64_t)worker->state * 6) >> 32];
}

static void* run_trials(void* argument) {
  Worker* worker = &workers[(intptr_t)argument];
  worker->state = 17 + (uint32_t)(intptr_t)argument;
  const int roll_count = ROLL_COUNT / get_thread_count();
  for (int roll = 0; roll < roll_count; ++roll) roll_die(worker);
  return NULL;
}

int main(void) {
  run_team(run_trials);
  keep_value(workers[0].face_counts[5]);
  return 0;
}
