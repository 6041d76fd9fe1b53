#pragma once

// Traced code is compiled with -fsanitize=thread and linked with --wrap (harness/CMakeLists.txt).
// The *_hooks.cpp files define the functions that it then calls, replacing those of the sanitizer
// runtime and libc.

#include "harness/tracer/team.hpp"

#define HOOK extern "C" __attribute__((visibility("default")))

namespace layerprof {

[[gnu::always_inline]] inline void record_access_at(pointer_t instruction,
                                                    const volatile void* pointer, size_t bytes,
                                                    access_kind_t kind) {
  const auto begin = reinterpret_cast<pointer_t>(pointer);
  if (open_spans.try_extend(instruction, begin, bytes)) [[likely]]
    return;
  if (current_thread != nullptr)
    return current_thread->record_access(instruction, begin, bytes, kind);
  if (is_write_access(kind)) untraced_thread_wrote.store(true, std::memory_order_relaxed);
}

// Always inlined, so that __builtin_return_address(0) is the hook's call site.
[[gnu::always_inline]] inline void record_access(const volatile void* pointer, size_t bytes,
                                                 access_kind_t kind) {
  record_access_at(reinterpret_cast<pointer_t>(__builtin_return_address(0)), pointer, bytes, kind);
}

}  // namespace layerprof
