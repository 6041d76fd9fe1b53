// Expected: locks at 2 threads.
// The lock stripe comes from the low bits of an aligned offset, so every block takes lock 0.
#include <omp.h>

#include "team.h"

enum { STRIPE_COUNT = 64, BLOCK_SIZE = 4096, BLOCK_COUNT = 9000 };
static struct {
  _Alignas(64) omp_lock_t lock;
  uint32_t checksum;
} stripes[STRIPE_COUNT];

static void index_block(uint32_t offset) {
  const uint32_t stripe = offset % STRIPE_COUNT;
  omp_set_lock(&stripes[stripe].lock);
  stripes[stripe].checksum ^= compute_digest(offset, 3000);
  omp_unset_lock(&stripes[stripe].lock);
}

int main(void) {
  for (int i = 0; i < STRIPE_COUNT; ++i) omp_init_lock(&stripes[i].lock);
#pragma omp parallel for
  for (uint32_t block = 0; block < BLOCK_COUNT; ++block) index_block(block * BLOCK_SIZE);
  for (int i = 0; i < STRIPE_COUNT; ++i) {
    keep_value(stripes[i].checksum);
    omp_destroy_lock(&stripes[i].lock);
  }
  return 0;
}
