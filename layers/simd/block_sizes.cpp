#include "layers/simd/block_sizes.hpp"

namespace layerprof {

cache_blocks_t cache_blocks{detect_cache_sizes()};

}  // namespace layerprof
