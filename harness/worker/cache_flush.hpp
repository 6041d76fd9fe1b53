#pragma once

namespace layerprof {

// Evicts all of this process's private writable memory, except the main stack, from every cache
// level. This includes kernel data that is in no named buffer.
void flush_caches();

}  // namespace layerprof
