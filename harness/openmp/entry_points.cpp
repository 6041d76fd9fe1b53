// The libgomp entry points that GCC emits calls to. This file does not include <omp.h>, whose
// declarations of the lock functions conflict with these definitions.

#include "harness/openmp/entry.hpp"

namespace layerprof::openmp {
namespace {

struct body_t {
  void (*function)(void*);
  void* data;
};

void run_implicit_task(void* body) {
  select_runtime(reinterpret_cast<void*>(static_cast<body_t*>(body)->function));
  on_event_begin(event_t::implicit_task);
  static_cast<body_t*>(body)->function(static_cast<body_t*>(body)->data);
  on_event_end(event_t::implicit_task);
}

word_t run_region(entry_t real, void* function, void* data, WORDS) {
  if (!is_outermost_region()) return real(function, data, PASS_WORDS);
  body_t body{reinterpret_cast<void (*)(void*)>(function), data};
  on_event_begin(event_t::region, function);
  real(reinterpret_cast<void*>(run_implicit_task), &body, PASS_WORDS);
  on_event_end(event_t::region, function);
  return 0;
}

// `Result` is the return type of the real function, which returns zero when no work remains.
template <class Result>
word_t request_chunk(event_t event, const void* object, entry_t real, void* a, void* b, WORDS) {
  const word_t result = forward_with_events(event, object, real, a, b, PASS_WORDS);
  if (static_cast<Result>(result) != 0) on_event_end(event_t::chunk_assigned, object);
  return result;
}

const char unnamed_critical = 0;
const char atomic_lock = 0;
const char runtime_schedule_tag = 0;

}  // namespace

// The outlined function `a` identifies the calling module even after a tail call.
#define REGION(name) ENTRY_FROM(name, a, run_region(real, a, b, PASS_WORDS))
#define TASK(name, event) \
  ENTRY_FROM(name, a,     \
             forward_with_events(event_t::event, nullptr, real, wrap_task(a), b, PASS_WORDS))
// A global lock is released in the runtime that it was taken in. The call that releases it is often
// a tail call, whose return address may be in a module with another runtime.
#define GLOBAL_LOCK(start, end, event, object)                                    \
  thread_local const void* start##_caller = nullptr;                              \
  ENTRY_FROM(start, start##_caller = __builtin_return_address(0),                 \
             forward_with_events(event_t::event, object, real, a, b, PASS_WORDS)) \
  ENTRY_FROM(end, start##_caller,                                                 \
             forward_with_events(event_t::unlock, object, real, a, b, PASS_WORDS))
#define CHUNK(name, event, Result, object) \
  ENTRY(name, request_chunk<Result>(event_t::event, object, real, a, b, PASS_WORDS))
#define SCHEDULE(kind, object)                                           \
  REGION(GOMP_parallel_loop_##kind)                                      \
  CHUNK(GOMP_loop_##kind##_start, first_chunk, std::uint8_t, object)     \
  CHUNK(GOMP_loop_ull_##kind##_start, first_chunk, std::uint8_t, object) \
  CHUNK(GOMP_loop_##kind##_next, next_chunk, std::uint8_t, object)       \
  CHUNK(GOMP_loop_ull_##kind##_next, next_chunk, std::uint8_t, object)

// clang-format off
REGION(GOMP_parallel)
REGION(GOMP_parallel_sections)
REGION(GOMP_parallel_loop_static)
SCHEDULE(dynamic, nullptr)
SCHEDULE(guided, nullptr)
SCHEDULE(runtime, &runtime_schedule_tag)
SCHEDULE(nonmonotonic_dynamic, nullptr)
SCHEDULE(nonmonotonic_guided, nullptr)
SCHEDULE(nonmonotonic_runtime, &runtime_schedule_tag)
SCHEDULE(maybe_nonmonotonic_runtime, &runtime_schedule_tag)
CHUNK(GOMP_sections_start, first_chunk, unsigned, nullptr)
CHUNK(GOMP_sections_next, next_chunk, unsigned, nullptr)
CHUNK(GOMP_single_start, next_chunk, std::uint8_t, nullptr)

EVENT(GOMP_barrier, barrier, nullptr)
EVENT(GOMP_loop_end, barrier, nullptr)
EVENT(GOMP_sections_end, barrier, nullptr)

GLOBAL_LOCK(GOMP_critical_start, GOMP_critical_end, critical, &unnamed_critical)
EVENT(GOMP_critical_name_start, critical, a)
EVENT(GOMP_critical_name_end, unlock, a)
GLOBAL_LOCK(GOMP_atomic_start, GOMP_atomic_end, lock, &atomic_lock)
EVENT(omp_set_lock, lock, a)
EVENT(omp_test_lock, try_lock, a)
EVENT(omp_unset_lock, unlock, a)
EVENT(omp_set_nest_lock, lock, a)
EVENT(omp_test_nest_lock, try_lock, a)
EVENT(omp_unset_nest_lock, unlock, a)
EVENT(omp_set_lock_, lock, a)
EVENT(omp_unset_lock_, unlock, a)

TASK(GOMP_task, create_task)
TASK(GOMP_taskloop, create_task)
TASK(GOMP_taskloop_ull, create_task)
EVENT(GOMP_taskwait, wait, nullptr)
EVENT(GOMP_taskwait_depend, wait, nullptr)
EVENT(GOMP_taskgroup_end, wait, nullptr)

EVENT(GOMP_parallel_reductions, unsupported, "task reductions")
EVENT(GOMP_ordered_start, unsupported, "ordered loops")
EVENT(GOMP_loop_ordered_static_next, unsupported, "ordered loops")
EVENT(GOMP_loop_ordered_dynamic_next, unsupported, "ordered loops")
EVENT(GOMP_loop_ull_ordered_static_next, unsupported, "ordered loops")
EVENT(GOMP_loop_ull_ordered_dynamic_next, unsupported, "ordered loops")
EVENT(GOMP_loop_start, unsupported, "scans, task reductions and conditional lastprivate")
EVENT(GOMP_loop_ull_start, unsupported, "scans, task reductions and conditional lastprivate")
EVENT(GOMP_sections2_start, unsupported, "scans, task reductions and conditional lastprivate")
EVENT(GOMP_doacross_wait, unsupported, "ordered loops")
EVENT(GOMP_doacross_ull_wait, unsupported, "ordered loops")
EVENT(GOMP_single_copy_start, unsupported, "copyprivate")
EVENT(GOMP_barrier_cancel, unsupported, "cancellation")
EVENT(GOMP_loop_end_cancel, unsupported, "cancellation")
EVENT(GOMP_sections_end_cancel, unsupported, "cancellation")
EVENT(GOMP_teams_reg, unsupported, "OpenMP teams")
// clang-format on

}  // namespace layerprof::openmp
