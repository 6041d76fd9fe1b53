#include "harness/openmp/entry.hpp"

#include <array>
#include <atomic>
#include <utility>

namespace layerprof::openmp {
namespace {

// LLVM's runtime implements some entry points by calling others, which must not be reported twice.
thread_local bool is_in_runtime = false;

// The runtime copies a task's data and passes no other context, so each task function needs a
// separate trampoline.
constexpr size_t max_task_functions = 256;
using task_t = word_t (*)(word_t, word_t);
std::array<std::atomic<void*>, max_task_functions> task_functions;

[[gnu::noinline]] word_t run_task(void* task, word_t a, word_t b) {
  select_runtime(task);
  const bool was_in_runtime = std::exchange(is_in_runtime, false);
  on_event_begin(event_t::task, task);
  const word_t result = reinterpret_cast<task_t>(task)(a, b);
  on_event_end(event_t::task, task);
  is_in_runtime = was_in_runtime;
  return result;
}

template <size_t... Slot>
constexpr std::array<task_t, max_task_functions> make_trampolines(
    std::index_sequence<Slot...> /*slots*/) {
  return {[](word_t a, word_t b) { return run_task(task_functions[Slot], a, b); }...};
}

}  // namespace

word_t forward_with_events(event_t event, const void* object, entry_t real, void* a, void* b,
                           WORDS) {
  if (is_in_runtime) return real(a, b, PASS_WORDS);
  on_event_begin(event, object);
  is_in_runtime = event != event_t::unsupported;
  const word_t result = real(a, b, PASS_WORDS);
  is_in_runtime = false;
  if (event != event_t::try_lock || static_cast<int>(result) != 0) on_event_end(event, object);
  return result;
}

bool is_outermost_region() {
  if (!in_parallel()) return true;
  if (may_nest()) on_event_begin(event_t::unsupported, "nested parallelism");
  return false;
}

void* wrap_task(void* task) {
  static constexpr auto trampolines =
      make_trampolines(std::make_index_sequence<max_task_functions>());
  for (size_t slot = 0; slot < max_task_functions; ++slot) {
    void* slot_task = task_functions[slot];
    if (slot_task == nullptr && task_functions[slot].compare_exchange_strong(slot_task, task))
      slot_task = task;
    if (slot_task == task) return reinterpret_cast<void*>(trampolines[slot]);
  }
  on_event_begin(event_t::unsupported, "more than 256 OpenMP task functions");
  return task;
}

}  // namespace layerprof::openmp
