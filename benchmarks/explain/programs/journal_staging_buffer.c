// Expected: page_faults at 1 thread.
// The buffer is released with MADV_DONTNEED after each transaction and then faulted in again.
#include <sys/mman.h>

#include "team.h"

enum { BUFFER_SIZE = 1 << 20, RECORD_SIZE = 1024, TRANSACTION_COUNT = 130 };

static void* stage_transactions(void* argument) {
  const int thread_count = get_thread_count();
  uint8_t* buffer =
      mmap(NULL, BUFFER_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (buffer == MAP_FAILED) exit(1);
  for (int index = (int)(intptr_t)argument; index < TRANSACTION_COUNT; index += thread_count) {
    for (int offset = 0; offset < BUFFER_SIZE; offset += RECORD_SIZE)
      buffer[offset] = (uint8_t)index;
    keep_value(buffer[RECORD_SIZE]);
    madvise(buffer, BUFFER_SIZE, MADV_DONTNEED);
  }
  munmap(buffer, BUFFER_SIZE);
  return NULL;
}

int main(void) {
  run_team(stage_transactions);
  return 0;
}
