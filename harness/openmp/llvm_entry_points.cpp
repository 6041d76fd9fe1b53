// The entry points of LLVM's OpenMP runtime that Clang emits calls to.

#include <algorithm>
#include <array>
#include <cstdarg>
#include <tuple>

#include "harness/openmp/entry.hpp"

namespace layerprof::openmp {
namespace {

// An outlined region takes one word per shared variable, and ignores extra arguments.
constexpr size_t max_shared_variables = 96;

struct body_t {
  void* code;
  std::array<word_t, max_shared_variables> variables;
};

template <class... Leading>
void call_outlined_function(void* function, const body_t& body, Leading... leading) {
  const auto call = [&](auto... variables) {
    reinterpret_cast<void (*)(Leading..., decltype(variables)...)>(function)(leading...,
                                                                             variables...);
  };
  std::apply(call, body.variables);
}

void run_implicit_task(int* thread, int* bound_thread, const body_t* body) {
  select_runtime(body->code);
  on_event_begin(event_t::implicit_task);
  call_outlined_function(body->code, *body, thread, bound_thread);
  on_event_end(event_t::implicit_task);
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier,performance-no-int-to-ptr)
extern "C" [[gnu::visibility("default")]] void __kmpc_fork_call(void* source_location, int count,
                                                                void* code, ...) {
  FORWARDED_NAME(symbol, "__kmpc_fork_call");
  void* function = resolve_function(symbol, code);
#if __has_builtin(__builtin_apply)  // clang-tidy does not know it
  if (count > static_cast<int>(max_shared_variables)) {
    on_event_begin(event_t::unsupported, "regions with more than 96 shared variables");
    __builtin_apply(reinterpret_cast<void (*)(...)>(function), __builtin_apply_args(),
                    count * sizeof(word_t));
    return;
  }
#endif
  const auto real = reinterpret_cast<void (*)(void*, int, void*, ...)>(function);
  body_t body{code, {}};
  va_list variables;
  va_start(variables, code);
  for (int k = 0; k < count; ++k) body.variables[k] = va_arg(variables, word_t);
  va_end(variables);
  if (!is_outermost_region()) {
    std::apply([&](auto... words) { real(source_location, count, code, words...); },
               body.variables);
    return;
  }
  on_event_begin(event_t::region, code);
  real(source_location, 1, reinterpret_cast<void*>(run_implicit_task), &body);
  on_event_end(event_t::region, code);
}

// clang-format off
EVENT(__kmpc_barrier, barrier, nullptr)
EVENT(__kmpc_reduce, wait, nullptr)
EVENT(__kmpc_reduce_nowait, wait, nullptr)
EVENT(__kmpc_end_reduce, wait, nullptr)
EVENT(__kmpc_single, next_chunk, nullptr)
EVENT(__kmpc_dispatch_next_4, next_chunk, nullptr)
EVENT(__kmpc_dispatch_next_4u, next_chunk, nullptr)
EVENT(__kmpc_dispatch_next_8, next_chunk, nullptr)
EVENT(__kmpc_dispatch_next_8u, next_chunk, nullptr)

EVENT(__kmpc_critical, critical, nullptr)
EVENT(__kmpc_critical_with_hint, critical, nullptr)
EVENT(__kmpc_end_critical, unlock, nullptr)

ENTRY(__kmpc_omp_task_alloc, real(a, b, c, d, e, reinterpret_cast<word_t>(wrap_task(reinterpret_cast<void*>(f))), g, h, i, j, k))
EVENT(__kmpc_omp_task, create_task, nullptr)
EVENT(__kmpc_omp_task_with_deps, create_task, nullptr)
EVENT(__kmpc_taskloop, wait, nullptr)
EVENT(__kmpc_omp_taskwait, wait, nullptr)
EVENT(__kmpc_omp_wait_deps, wait, nullptr)
EVENT(__kmpc_omp_taskyield, wait, nullptr)
EVENT(__kmpc_end_taskgroup, wait, nullptr)

EVENT(__kmpc_ordered, unsupported, "ordered loops")
EVENT(__kmpc_doacross_wait, unsupported, "ordered loops")
EVENT(__kmpc_copyprivate, unsupported, "copyprivate")
EVENT(__kmpc_cancel_barrier, unsupported, "cancellation")
// clang-format on
// NOLINTEND(bugprone-reserved-identifier,performance-no-int-to-ptr)

}  // namespace layerprof::openmp
