#pragma once

#include "layers/pool/pool_layer.hpp"

namespace layerprof {

// Computes `rows` of `out` on the calling thread. Rows are numbered consecutively across the batch.
template <class T>
void pool_rows(pool_layer_t<T>& layer, range_t rows);

// As pool_rows(), for `rows` of `grads_out`.
template <class T>
void unpool_rows(pool_layer_t<T>& layer, range_t rows);

}  // namespace layerprof
