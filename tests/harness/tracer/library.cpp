// Built twice without instrumentation: as a shared library and as a static library.

#include <sched.h>

#include <thread>

#ifdef STATIC
#define PREFIXED(name) static_##name
#else
#define PREFIXED(name) shared_##name
#endif

extern "C" void PREFIXED(store)(int* cell) {
  *cell = 1;
}

// Imitates OpenBLAS, whose idle threads spin for a while.
extern "C" void PREFIXED(start_idle_thread)() {
  std::thread([] {
    for (;;) sched_yield();
  }).detach();
}
