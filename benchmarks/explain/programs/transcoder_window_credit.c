// Expected: idle at 2 threads.
// The dispatcher awaits each reply before the next request, so the workers take turns sleeping.
#include <unistd.h>

#include "team.h"

enum { SEGMENT_COUNT = 60 };
static int requests[MAX_THREAD_COUNT][2], replies[2];

static void* encode_segments(void* argument) {
  uint32_t segment;
  while (read(requests[(intptr_t)argument][0], &segment, sizeof segment) > 0) {
    const uint32_t digest = compute_digest(segment, 450000);
    if (write(replies[1], &digest, sizeof digest) < 0) exit(1);
  }
  return NULL;
}

int main(void) {
  const int worker_count = get_thread_count();
  pthread_t workers[MAX_THREAD_COUNT];
  if (pipe(replies)) return 1;
  for (intptr_t i = 0; i < worker_count; ++i) {
    if (pipe(requests[i])) return 1;
    pthread_create(&workers[i], NULL, encode_segments, (void*)i);
  }
  for (int segment = 0; segment < SEGMENT_COUNT; ++segment) {
    uint32_t digest;
    if (write(requests[segment % worker_count][1], &segment, sizeof segment) < 0) return 1;
    if (read(replies[0], &digest, sizeof digest) <= 0) return 1;
  }
  for (int i = 0; i < worker_count; ++i) {
    close(requests[i][1]);
    pthread_join(workers[i], NULL);
  }
  return 0;
}
