// Helpers of the programs in this directory. Each takes about 50 ms on one thread.
#pragma once

#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

// This is C, which the C++ programs include too.
// NOLINTBEGIN(modernize-use-nullptr, performance-no-int-to-ptr, bugprone-unchecked-*)
enum { MAX_THREAD_COUNT = 64 };

static inline int get_thread_count(void) {
  const char* setting = getenv("OMP_NUM_THREADS");
  return setting ? atoi(setting) : 1;
}

// Runs `function` on get_thread_count() new threads. Its argument is the thread's index.
static inline void run_team(void* (*function)(void*)) {
  pthread_t threads[MAX_THREAD_COUNT];
  const intptr_t thread_count = get_thread_count();
  for (intptr_t i = 0; i < thread_count; ++i) pthread_create(&threads[i], NULL, function, (void*)i);
  for (intptr_t i = 0; i < thread_count; ++i) pthread_join(threads[i], NULL);
}

// Marsaglia's xorshift generator. `state` must not be 0.
static inline uint32_t next_random(uint32_t state) {
  state ^= state << 13;
  state ^= state >> 17;
  return state ^ (state << 5);
}

// Takes about 3 ns for each of `round_count`.
static inline uint32_t compute_digest(uint32_t seed, long round_count) {
  uint32_t state = seed | 1;
  for (long round = 0; round < round_count; ++round) state = next_random(state);
  return state;
}

// Keeps the compiler from removing the computation of `value`.
static inline void keep_value(uint32_t value) {
  __asm__ volatile("" : : "r"(value) : "memory");
}
// NOLINTEND(modernize-use-nullptr, performance-no-int-to-ptr, bugprone-unchecked-*)
