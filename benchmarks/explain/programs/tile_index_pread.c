// Expected: outside_user_mode at 1 thread.
// Each four-byte index entry is fetched with its own pread call instead of from a buffer.
#include <unistd.h>

#include "team.h"

enum { ENTRY_COUNT = 4096, LOOKUP_COUNT = 60000 };
static int descriptor;

static void* sum_tile_sizes(void* argument) {
  const int thread_count = get_thread_count();
  uint32_t total = 0;
  for (int i = (int)(intptr_t)argument; i < LOOKUP_COUNT; i += thread_count) {
    uint32_t size;
    if (pread(descriptor, &size, sizeof size, 4 * (i % ENTRY_COUNT)) != sizeof size) exit(1);
    total += size;
  }
  keep_value(total);
  return NULL;
}

int main(void) {
  FILE* index_file = tmpfile();
  if (!index_file) return 1;
  for (uint32_t size = 0; size < ENTRY_COUNT; ++size) fwrite(&size, sizeof size, 1, index_file);
  fflush(index_file);
  descriptor = fileno(index_file);
  run_team(sum_tile_sizes);
  return fclose(index_file) != 0;
}
