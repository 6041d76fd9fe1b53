// The C interface that layerprof.measure loads into Python. It links no OpenMP runtime, because
// NumPy or PyTorch may bundle one. After a call fails, layerprof_error() returns the message.

#include <cmath>

#include "harness/counters/perf_event.hpp"

using layerprof::counter_source_t;

namespace {

thread_local std::string last_error;

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

const char* layerprof_error() {
  return last_error.c_str();
}

// Starts counting `event` on `thread` and the threads that it creates. Returns null on failure.
counter_source_t* layerprof_open(const char* event, pid_t thread) {
  try {
    return layerprof::open_inherited_counters({event}, thread).release();
  } catch (const std::exception& error) {
    last_error = error.what();
    return nullptr;
  }
}

// Returns the current count, or NaN on failure.
double layerprof_read(counter_source_t* counter) {
  try {
    return counter->read().at(0);
  } catch (const std::exception& error) {
    last_error = error.what();
    return NAN;
  }
}

void layerprof_close(counter_source_t* counter) {
  delete counter;
}
}
#pragma GCC visibility pop
