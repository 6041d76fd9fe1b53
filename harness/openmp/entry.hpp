#pragma once

// Helpers for interposing the entry points of an OpenMP runtime.

#include <cstdint>

#include "harness/openmp/events.hpp"
#include "harness/openmp/runtime.hpp"

namespace layerprof::openmp {

// Every argument and result of these functions is an integer or a pointer, and none has more than
// eleven arguments, so forwarding eleven words works for all of them.
using word_t = std::uintptr_t;
#define WORDS \
  word_t c, word_t d, word_t e, word_t f, word_t g, word_t h, word_t i, word_t j, word_t k
#define PASS_WORDS c, d, e, f, g, h, i, j, k
using entry_t = word_t (*)(void* a, void* b, WORDS);

// Calls `real` between on_event_begin() and on_event_end().
word_t forward_with_events(event_t event, const void* object, entry_t real, void* a, void* b,
                           WORDS);

// Returns whether a region that starts now is not nested in an active one. By default a nested
// region has one thread; if nesting is enabled, this reports an unsupported construct.
bool is_outermost_region();

// Returns a function that calls `task` between the begin and end of a task event.
void* wrap_task(void* task);

// Defines the function `name`. `real` is its definition in the runtime that the code at `caller` is
// bound to.
#define ENTRY_FROM(name, caller, ...)                                                      \
  extern "C" __attribute__((visibility("default"))) word_t name(void* a, void* b, WORDS) { \
    FORWARDED_NAME(symbol, #name);                                                         \
    const auto real = reinterpret_cast<entry_t>(resolve_function(symbol, caller));         \
    return __VA_ARGS__;                                                                    \
  }
#define ENTRY(name, ...) ENTRY_FROM(name, __builtin_return_address(0), __VA_ARGS__)
#define EVENT(name, event, object) \
  ENTRY(name, forward_with_events(event_t::event, object, real, a, b, PASS_WORDS))

}  // namespace layerprof::openmp
