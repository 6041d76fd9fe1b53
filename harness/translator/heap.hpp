#pragma once

// The library has its own operator new, which does not use malloc (see system.hpp) and leaves the
// layout of the program's heap unchanged. Only one thread at a time may allocate.

#include <cstddef>

namespace layerprof::translator {

// Returns the bytes that are allocated, or SIZE_MAX once the system has refused more memory.
std::size_t get_heap_bytes();

}  // namespace layerprof::translator
