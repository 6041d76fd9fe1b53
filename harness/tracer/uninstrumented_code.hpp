#pragma once

// Uninstrumented code is made non-executable during a trace, so a thread that reaches it faults
// before it makes an unrecorded access. This covers every library that the kernels load, and the
// last section of each kernel's library (layerprof/toolchain/uninstrumented.py).

#include <cstdint>

#include "harness/worker/protocol.hpp"

namespace layerprof::uninstrumented_code {

// Locates the uninstrumented code. Call it after the kernels' libraries are loaded and set up.
void find_segments();
void disable_execution();
void enable_execution();

// The relocated read-only data of libstdc++, which holds its vtables. find_segments() sets these.
inline std::uintptr_t vtables_begin = 0, vtables_size = 0;

// libstdc++ stays executable, so a call of one of its virtual functions shows only as the load of
// the vtable slot.
inline bool may_be_vtable_slot(const void* address) {
  return reinterpret_cast<std::uintptr_t>(address) - vtables_begin < vtables_size;
}

// Returns whether `address`, the content of such a slot, is a function that may access shared data.
bool is_unsupported_virtual_function(const void* address);

bool contains(const void* address);
// Returns the reply's `stop_reason` for a fault at `address`, with its `library` and `symbol`. The
// symbol is empty if it is unknown.
json make_stop_reason(const void* address);

}  // namespace layerprof::uninstrumented_code
