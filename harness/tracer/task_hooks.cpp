// Hooks for libgomp's task functions. Unless tasks are being traced, each forwards to the real
// function.

#include <omp.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "harness/tracer/hooks.hpp"
#include "harness/tracer/tasks.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier)
namespace layerprof {
namespace {

using body_t = void (*)(void*);
using copy_t = void (*)(void*, void*);
using ull_t = unsigned long long;

// The flags that GCC passes to GOMP_task and GOMP_taskloop.
constexpr unsigned is_final = 1U << 1, has_depend = 1U << 3, counts_up = 1U << 8,
                   has_grainsize = 1U << 9, may_defer = 1U << 10, has_no_group = 1U << 11,
                   has_reduction = 1U << 12, is_detached = 1U << 13, is_strict = 1U << 14;

bool is_tracing_tasks() {
  return task_scheduler != nullptr && current_thread != nullptr;
}

[[noreturn]] void stop_at_unsupported_construct(const char* construct) {
  current_thread->team().stop_thread(*current_thread, make_unsupported_reason(construct));
}

// A task's function and its firstprivate data.
struct closure_t {
  body_t function;
  void* data;
  copy_t copy;
  long bytes, alignment;
  pointer_t caller;

  std::shared_ptr<void> copy_data() const {
    const auto size = static_cast<size_t>(bytes);
    const auto block_alignment =
        std::max(static_cast<size_t>(alignment), alignof(std::max_align_t));
    std::shared_ptr<void> block(
        std::aligned_alloc(block_alignment, (size / block_alignment + 1) * block_alignment),
        std::free);
    if (copy != nullptr) {
      copy(block.get(), data);
    } else if (size != 0) {
      record_access_at(caller, block.get(), size, access_kind_t::write);
      std::memcpy(block.get(), data, size);
    }
    return block;
  }
};

// `list` holds the number of addresses, the number of those that are written, and then the
// addresses.
void read_dependences(void** list, task_scheduler_t::request_t& request) {
  const auto address_count = reinterpret_cast<size_t>(list[0]),
             written = reinterpret_cast<size_t>(list[1]);
  if (address_count == 0 && written != 0) stop_at_unsupported_construct("mutexinoutset and depobj");
  request.written = {list + 2, written};
  request.read = {list + 2 + written, address_count - written};
}

// Splits a taskloop into tasks. Each task's data begins with its loop bounds.
template <class Index>
void add_taskloop(const closure_t& closure, unsigned flags, ull_t requested_tasks, Index start,
                  Index end, Index step, bool is_ascending) {
  if ((flags & (has_reduction | is_strict)) != 0)
    stop_at_unsupported_construct("strict taskloops and task reductions");
  if (is_ascending ? start >= end : start <= end) return;
  const auto first = static_cast<ull_t>(start), stride = static_cast<ull_t>(step);
  const ull_t distance = static_cast<ull_t>(end) - first;
  const ull_t count = (is_ascending ? (distance - 1) / stride : (-distance - 1) / -stride) + 1;
  if ((flags & has_grainsize) != 0) {
    requested_tasks = std::max(count / std::max(requested_tasks, 1ULL), 1ULL);
  } else if (requested_tasks == 0) {
    requested_tasks = static_cast<ull_t>(omp_get_num_threads());
  }
  const ull_t tasks = std::min(requested_tasks, count);
  const auto compute_bound = [&](ull_t k) {
    return static_cast<Index>(first + (k * (count / tasks) + std::min(k, count % tasks)) * stride);
  };
  const bool defers = (flags & may_defer) != 0 && task_scheduler->has_capacity(tasks);
  if ((flags & has_no_group) == 0) task_scheduler->begin_group();
  for (ull_t k = 0; k < tasks; ++k) {
    const std::shared_ptr<void> data = closure.copy_data();
    static_cast<Index*>(data.get())[0] = compute_bound(k);
    static_cast<Index*>(data.get())[1] = compute_bound(k + 1);
    task_scheduler->add({[data, function = closure.function] { function(data.get()); }, defers,
                         (flags & is_final) != 0});
  }
  if ((flags & has_no_group) == 0) task_scheduler->end_group();
}

[[gnu::always_inline]] inline pointer_t get_caller() {
  return reinterpret_cast<pointer_t>(__builtin_return_address(0));
}

}  // namespace

extern "C" {
void GOMP_task(body_t, void*, copy_t, long, long, bool, unsigned, void**, int, void*);
void GOMP_taskloop(body_t, void*, copy_t, long, long, unsigned, unsigned long, int, long, long,
                   long);
void GOMP_taskloop_ull(body_t, void*, copy_t, long, long, unsigned, unsigned long, int, ull_t,
                       ull_t, ull_t);
void GOMP_taskwait();
void GOMP_taskwait_depend(void**);
void GOMP_taskgroup_start();
void GOMP_taskgroup_end();
void GOMP_taskgroup_reduction_register(void*);
}

HOOK void __wrap_GOMP_task(body_t function, void* data, copy_t copy, long bytes, long alignment,
                           bool defers, unsigned flags, void** depend, int priority, void* event) {
  if (!is_tracing_tasks())
    return GOMP_task(function, data, copy, bytes, alignment, defers, flags, depend, priority,
                     event);
  if ((flags & is_detached) != 0) stop_at_unsupported_construct("detached tasks");
  const auto task_data =
      closure_t{function, data, copy, bytes, alignment, get_caller()}.copy_data();
  task_scheduler_t::request_t request{[=] { function(task_data.get()); }, defers,
                                      (flags & is_final) != 0};
  if ((flags & has_depend) != 0) read_dependences(depend, request);
  task_scheduler->add(std::move(request));
}

HOOK void __wrap_GOMP_taskloop(body_t function, void* data, copy_t copy, long bytes, long alignment,
                               unsigned flags, unsigned long tasks, int priority, long start,
                               long end, long step) {
  if (!is_tracing_tasks()) {
    return GOMP_taskloop(function, data, copy, bytes, alignment, flags, tasks, priority, start, end,
                         step);
  }
  add_taskloop({function, data, copy, bytes, alignment, get_caller()}, flags, tasks, start, end,
               step, step > 0);
}

HOOK void __wrap_GOMP_taskloop_ull(body_t function, void* data, copy_t copy, long bytes,
                                   long alignment, unsigned flags, unsigned long tasks,
                                   int priority, ull_t start, ull_t end, ull_t step) {
  if (!is_tracing_tasks()) {
    return GOMP_taskloop_ull(function, data, copy, bytes, alignment, flags, tasks, priority, start,
                             end, step);
  }
  add_taskloop({function, data, copy, bytes, alignment, get_caller()}, flags, tasks, start, end,
               step, (flags & counts_up) != 0);
}

HOOK void __wrap_GOMP_taskwait_depend(void** depend) {
  if (!is_tracing_tasks()) return GOMP_taskwait_depend(depend);
  task_scheduler_t::request_t request{[] {}, false};
  read_dependences(depend, request);
  task_scheduler->add(std::move(request));
}

HOOK void __wrap_GOMP_taskgroup_reduction_register(void* reductions) {
  if (is_tracing_tasks()) stop_at_unsupported_construct("task reductions");
  GOMP_taskgroup_reduction_register(reductions);
}

// clang-format off
HOOK void __wrap_GOMP_taskwait() { is_tracing_tasks() ? task_scheduler->wait_for_children() : GOMP_taskwait(); }
HOOK void __wrap_GOMP_taskgroup_start() { is_tracing_tasks() ? task_scheduler->begin_group() : GOMP_taskgroup_start(); }
HOOK void __wrap_GOMP_taskgroup_end() { is_tracing_tasks() ? task_scheduler->end_group() : GOMP_taskgroup_end(); }
HOOK int __wrap_omp_in_final() { return is_tracing_tasks() ? static_cast<int>(task_scheduler->is_in_final()) : omp_in_final(); }
// clang-format on

}  // namespace layerprof
// NOLINTEND(bugprone-reserved-identifier)
