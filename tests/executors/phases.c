// A serial phase, an even region, an uneven one and a region of tasks. `phases N MODE` may do
// something else instead. Tests know the lines by their comments.

#include <omp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static long steps;
static volatile double sink;

__attribute__((noinline)) static void spin(long count) {
  double x = sink;
  for (long k = 0; k < count; ++k) x = x * 0.999 + 1;  // hot
  sink = x;
}

static void* spin_once(void* unused) {
  spin(steps);
  return unused;
}

static void phases(void) {
  spin(steps);
  for (int repeat = 0; repeat < 3; ++repeat) {
#pragma omp parallel for  // even
    for (int k = 0; k < 2; ++k) spin(steps / 6);
  }
#pragma omp parallel for  // uneven
  for (int k = 0; k < 2; ++k) spin(k * steps * 4);
#pragma omp parallel  // tasks
#pragma omp single
  for (int k = 0; k < 4; ++k) {
#pragma omp task
    spin(steps / 2);
  }
}

int main(int argc, char** argv) {
  steps = strtol(argv[1], NULL, 10);
  const char* mode = argc > 2 ? argv[2] : "";
  if (strcmp(mode, "pthreads") == 0) {
    pthread_t other;
    pthread_create(&other, NULL, spin_once, NULL);
    spin(steps);
    return pthread_join(other, NULL);
  }
  if (strcmp(mode, "fork") == 0) {
    spin(steps);
    const pid_t child = fork();
    spin(steps);
    if (child == 0) _exit(0);
    return wait(NULL) != child;
  }
  phases();
  return 0;
}
