// GPU variants of halves.cpp's workload.

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "harness/workloads/cuda.hpp"

namespace layerprof {
namespace {

template <class T>
__global__ void triple(T* values) {
  values[threadIdx.x] *= T(3);
}

template <class Ieee, class Brain>
void launch(device_t& gpu) {
  triple<<<1, 64>>>(gpu.buffer<Ieee>("ieee"));
  triple<<<1, 64>>>(gpu.buffer<Brain>("brain"));
}

const bool added = add_cuda_variant("halves", "gpu", launch<__half, __nv_bfloat16>) &&
                   add_cuda_variant("halves", "gpu_swapped", launch<__nv_bfloat16, __half>);

}  // namespace
}  // namespace layerprof
