// Expected: fork_join at 2 threads.
// The recursion creates tasks down to single leaves, with no cutoff for small subtrees.
#include <cstdint>

#include "team.h"

static uint32_t hash_subtree(uint32_t first, uint32_t leaf_count) {
  if (leaf_count == 1) return next_random(first + 1);
  const uint32_t half = leaf_count / 2;
  uint32_t left = 0;
  uint32_t right = 0;
#pragma omp task shared(left)
  left = hash_subtree(first, half);
#pragma omp task shared(right)
  right = hash_subtree(first + half, leaf_count - half);
#pragma omp taskwait
  return next_random((left * 31) + right);
}

int main() {
  constexpr uint32_t leaf_count = 170000;
#pragma omp parallel
#pragma omp single
  keep_value(hash_subtree(0, leaf_count));
}
