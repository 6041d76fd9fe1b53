// `subject MODE` does one of the things that a sampler can miss or disturb.

#define _GNU_SOURCE  // NOLINT(bugprone-reserved-identifier)
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <threads.h>
#include <time.h>
#include <unistd.h>

static volatile double sink;

static double read_cpu_time(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

__attribute__((noinline)) static void spin(double seconds) {
  const double end = read_cpu_time() + seconds;
  while (read_cpu_time() < end) {
    for (int step = 0; step < 300000; ++step) sink += 1;  // hot
  }
}

__attribute__((noinline)) int run_in_thread(void* unused) {
  (void)unused;
  spin(0.06);
  return 0;
}

__attribute__((noinline)) void run_in_orphan(void) {
  spin(0.03);
  _exit(0);
}

static int start_thread_and_orphan(void) {
  sigset_t signals;
  sigfillset(&signals);
  sigprocmask(SIG_BLOCK, &signals, NULL);
  thrd_t thread;
  if (thrd_create(&thread, run_in_thread, NULL) != thrd_success) return 1;
  thrd_join(thread, NULL);
  if (fork() == 0) run_in_orphan();
  return 0;
}

// Returns whether a call failed with EINTR, or transferred too few bytes.
static int make_interruptible_calls(void) {
  static char buffer[1 << 20];
  const int random_fd = open("/dev/urandom", O_RDONLY), epoll_fd = epoll_create1(0);
  if (random_fd < 0) return 1;
  struct epoll_event event;
  for (int repeat = 0; repeat < 10; ++repeat) {
    spin(0.001);
    if (read(random_fd, buffer, sizeof(buffer)) != sizeof(buffer)) return 1;
    if (epoll_wait(epoll_fd, &event, 1, 5) != 0) return 1;
  }
  return 0;
}

// Two threads work at the same time, and then this one alone. It ends with a sleep.
static int work_and_sleep(void) {
  thrd_t thread;
  if (thrd_create(&thread, run_in_thread, NULL) != thrd_success) return 1;
  spin(0.03);
  thrd_join(thread, NULL);
  spin(0.03);
  return thrd_sleep(&(struct timespec){.tv_nsec = 200000000}, NULL);
}

static int trace_child(void) {
  if (fork() == 0) _exit(ptrace(PTRACE_TRACEME, 0, NULL, NULL) != 0);
  int status = 1;
  wait(&status);
  return status != 0;
}

static int call_plugins(char** paths) {
  for (; *paths != NULL; ++paths) {
    void* plugin = dlopen(*paths, RTLD_NOW);
    if (plugin == NULL) return 1;
    ((int (*)(void*))dlsym(plugin, "run_in_thread"))(NULL);
    dlclose(plugin);
    unlink(*paths);
  }
  return 0;
}

int main(int argc, char** argv) {
  const char* mode = argc > 1 ? argv[1] : "";
  if (strcmp(mode, "descendants") == 0) return start_thread_and_orphan();
  if (strcmp(mode, "calls") == 0) return make_interruptible_calls();
  if (strcmp(mode, "phases") == 0) return work_and_sleep();
  if (strcmp(mode, "ptrace") == 0) return trace_child();
  if (strcmp(mode, "plugins") == 0) return call_plugins(argv + 2);
  if (strcmp(mode, "user") == 0) return printf("%u", geteuid()) < 0;
  return 7;
}
