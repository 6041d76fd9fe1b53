// Expected: capacity_misses at 1 thread.
// The links are stored inside 64-byte items, so a walk over 0.5 MB of links touches 8 MB.
#include "team.h"

enum { ITEM_COUNT = 1 << 17, LOOKUP_COUNT = 900000 };
static struct {
  uint32_t next_item;
  float embedding[15];
} items[ITEM_COUNT];

static void* follow_recommendations(void* argument) {
  const int lookup_count = LOOKUP_COUNT / get_thread_count();
  uint32_t item = (uint32_t)(intptr_t)argument;
  for (int i = 0; i < lookup_count; ++i) item = items[item].next_item;
  keep_value(item);
  return NULL;
}

int main(void) {
  for (uint32_t i = 0; i < ITEM_COUNT; ++i)
    items[i].next_item = (i * 1664525u + 1013904223u) % ITEM_COUNT;
  run_team(follow_recommendations);
  return 0;
}
