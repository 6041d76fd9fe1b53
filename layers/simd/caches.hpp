#pragma once

#include <cstddef>

namespace layerprof {

// The data caches that one core can use, in bytes.
struct cache_sizes_t {
  std::size_t l1 = 32 << 10, l2 = 512 << 10, l3 = 32 << 20;
};

// Reads the sizes that Linux reports for the first CPU. A level that it omits keeps its default.
cache_sizes_t detect_cache_sizes();

}  // namespace layerprof
