// Expected: serial at 2 threads.
// The main thread decodes every record before the workers start their much shorter aggregation.
#include "team.h"

enum { RECORD_COUNT = 120000, PASS_COUNT = 40 };
static uint32_t incomes[RECORD_COUNT];

static void decode_records(void) {
  for (uint32_t i = 0; i < RECORD_COUNT; ++i) incomes[i] = compute_digest(i, 900) % 200000;
}

static void* count_brackets(void* argument) {
  const int thread_count = get_thread_count();
  for (int pass = (int)(intptr_t)argument; pass < PASS_COUNT; pass += thread_count) {
    uint32_t count = 0;
    for (int i = 0; i < RECORD_COUNT; ++i) count += incomes[i] > 3000u * (uint32_t)pass;
    keep_value(count);
  }
  return NULL;
}

int main(void) {
  decode_records();
  run_team(count_brackets);
  return 0;
}
