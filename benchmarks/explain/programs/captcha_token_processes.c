// Expected: fork_join at 2 threads.
// New processes are forked for every small batch of tokens instead of being kept in a pool.
#include <sys/wait.h>
#include <unistd.h>

#include "team.h"

enum { BATCH_COUNT = 260, TOKEN_COUNT = 16 };

static void verify_tokens(int batch, int first, int stride) {
  for (int token = first; token < TOKEN_COUNT; token += stride)
    keep_value(compute_digest((uint32_t)(batch * TOKEN_COUNT + token), 300));
}

int main(void) {
  const int process_count = get_thread_count();
  for (int batch = 0; batch < BATCH_COUNT; ++batch) {
    for (int index = 0; index < process_count; ++index) {
      const pid_t child = fork();
      if (child < 0) return 1;
      if (child == 0) {
        verify_tokens(batch, index, process_count);
        _exit(0);
      }
    }
    for (int index = 0; index < process_count; ++index) wait(NULL);
  }
  return 0;
}
