#pragma once

// A forked child contains only the forking thread, so another thread's call would remain incomplete
// in the child, with its locks held permanently. A fork therefore waits for active calls to finish,
// and new calls wait for the fork.

#include <omp.h>
#include <pthread.h>
#include <pybind11/critical_section.h>

#include <chrono>
#include <thread>

#include "harness/bindings/execution.hpp"

namespace layerprof {

// Serializes this module's code in a free-threaded Python, and does nothing in any other. Like the
// GIL, the lock is released inside run_without_gil(), so kernels still run in parallel.
class module_lock_t {
 public:
  static inline pybind11::handle module;

 private:
  pybind11::scoped_critical_section section_{module};
};

// Marks a call as active for the lifetime of the guard. The module lock protects the counters.
class fork_guard_t {
 public:
  fork_guard_t() {
    wait_until([] { return pending_forks == 0 || thread_calls > 0; });
    ++active_calls;
    ++thread_calls;
  }
  fork_guard_t(const fork_guard_t&) = delete;
  fork_guard_t& operator=(const fork_guard_t&) = delete;
  ~fork_guard_t() {
    --active_calls;
    --thread_calls;
  }

  static void install() {
    namespace py = pybind11;
    const auto before = [] {
      const module_lock_t lock;
      ++pending_forks;
      wait_until([] { return active_calls == 0 || thread_calls > 0; });
    };
    // These are Python's hooks because they can release the GIL, which active calls need to finish.
    py::module_::import("os").attr("register_at_fork")(
        py::arg("before") = py::cpp_function(before),
        py::arg("after_in_parent") = py::cpp_function([] {
          const module_lock_t lock;
          --pending_forks;
        }),
        py::arg("after_in_child") = py::cpp_function([] { pending_forks = 0; }));
    // A child would deadlock on its parent's OpenMP team. The next parallel region creates a new
    // one.
    pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);
  }

 private:
  template <class Condition>
  static void wait_until(const Condition& condition) {
    while (!condition()) {
      run_without_gil([] { std::this_thread::sleep_for(std::chrono::microseconds(200)); });
    }
  }

  module_lock_t lock_;
  static inline int active_calls = 0, pending_forks = 0;
  // Argument conversion can run Python code, which may make a nested call or fork.
  static inline thread_local int thread_calls = 0;
};

}  // namespace layerprof
