#pragma once

// Locking and thread settings for kernels that run inside a Python process, where they share the
// interpreter's threads and OpenMP runtime.

#include <omp.h>
#include <pybind11/pybind11.h>
#include <unistd.h>

#include <exception>
#include <mutex>
#include <shared_mutex>

#include "layers/isa.hpp"

namespace layerprof {

// During interpreter shutdown, Python terminates a daemon thread that requests the GIL by unwinding
// its stack, which would destroy Python objects without the GIL. Such a thread blocks here until
// the process exits.
inline void acquire_gil(PyThreadState* state) {
  struct unwind_guard_t {
    bool armed = true;
    ~unwind_guard_t() {
      if (!armed) return;
      for (;;) pause();
    }
  } guard;
  PyEval_RestoreThread(state);
  guard.armed = false;
}

// Calls `work` with the GIL released, and rethrows its exception after reacquiring the GIL.
template <class Work>
void run_without_gil(const Work& work) {
  std::exception_ptr error;
  PyThreadState* state = PyEval_SaveThread();
  try {
    work();
  } catch (...) {
    error = std::current_exception();
  }
  acquire_gil(state);
  if (error) std::rethrow_exception(error);
}

// Locks `mutex`, releasing the GIL while blocked: the mutex's owner needs the GIL to finish.
inline std::unique_lock<std::mutex> lock_without_gil(std::mutex& mutex) {
  std::unique_lock lock(mutex, std::try_to_lock);
  if (!lock) run_without_gil([&] { lock.lock(); });
  return lock;
}

// Selects `isa` for the duration of a call. The instruction set is process-wide and must not change
// while a kernel runs, so a call that uses the current one takes a shared lock, and a call that
// changes it takes an exclusive lock.
class isa_lock_t {
 public:
  explicit isa_lock_t(const std::string& isa) : shared_lock_(mutex) {
    if (isa == current_isa) return;
    shared_lock_.unlock();
    exclusive_lock_ = std::unique_lock(mutex);
    use_isa(isa);
    current_isa = isa;
  }

  // Waits for running kernels to finish, and blocks new ones while the returned lock is held.
  static std::unique_lock<std::shared_mutex> exclude_kernels() { return std::unique_lock(mutex); }

 private:
  static inline std::shared_mutex mutex;
  static inline std::string current_isa;
  std::shared_lock<std::shared_mutex> shared_lock_;
  std::unique_lock<std::shared_mutex> exclusive_lock_;
};

// Sets the calling thread's OpenMP thread count and restores it on destruction, because PyTorch
// reads the same setting. `threads` = 0 leaves the setting unchanged.
class thread_count_guard_t {
 public:
  explicit thread_count_guard_t(int threads)
      : previous_count_(threads == 0 ? 0 : omp_get_max_threads()) {
    if (previous_count_ != 0) omp_set_num_threads(threads);
  }
  thread_count_guard_t(const thread_count_guard_t&) = delete;
  thread_count_guard_t& operator=(const thread_count_guard_t&) = delete;
  ~thread_count_guard_t() {
    if (previous_count_ != 0) omp_set_num_threads(previous_count_);
  }

 private:
  int previous_count_;
};

}  // namespace layerprof
