// Subjects for the translator. Usage: translated MODE [FILE]

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STEPS = 200000 };

static _Alignas(64) volatile long counters[2];
static volatile unsigned long sink;

static void* increment(void* counter) {
  for (int step = 0; step < STEPS; ++step) ++*(volatile long*)counter;  // the shared line
  return NULL;
}

static void branch_randomly(void) {
  unsigned long state = 1;
  for (int step = 0; step < STEPS; ++step) {
    state = state * 6364136223846793005 + 1442695040888963407;
    if (state >> 63) sink = state;  // the random branch
  }
}

static void ignore_signal(int signal) {
  (void)signal;
}

int main(int count, char** arguments) {
  if (count < 2) return 1;
  if (strcmp(arguments[1], "share") == 0) {
    pthread_t thread;
    pthread_create(&thread, NULL, increment, (void*)&counters[1]);
    increment((void*)&counters[0]);
    pthread_join(thread, NULL);
  } else if (strcmp(arguments[1], "branch") == 0) {
    branch_randomly();
  } else if (strcmp(arguments[1], "killed") == 0) {
    if (fork() == 0) raise(SIGKILL);
    wait(NULL);
  } else if (strcmp(arguments[1], "trap") == 0 && count == 3) {
    FILE* file = fopen(arguments[2], "w");
    fputs("before ", file);
    fflush(file);
    signal(SIGTRAP, ignore_signal);
#ifdef __x86_64__
    __asm__ volatile("int3");
#endif
    fputs("after", file);
    fclose(file);
  }
  return 0;
}
