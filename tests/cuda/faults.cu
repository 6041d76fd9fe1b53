// A GPU variant of scale.cpp's workload, with flaws that only NVIDIA's tools can see.

#include "harness/workloads/cuda.hpp"

namespace layerprof {
namespace {

constexpr unsigned count = 100, block = 128;

// Each thread passes its element through shared memory, to the thread `threadIdx.x ^ partner_mask`.
__global__ void scale_through_shared(const float* x, float* y, int* calls, unsigned read_count,
                                     unsigned partner_mask, unsigned stride) {
  __shared__ volatile float tile[block * 33];
  const unsigned partner = threadIdx.x ^ partner_mask;
  tile[threadIdx.x * stride] = threadIdx.x < read_count ? x[threadIdx.x] : 0;
  const float value = tile[partner * stride];
  if (partner < count) y[partner] = 2 * value;
  if (threadIdx.x == 0) ++*calls;
}

void launch(device_t& gpu) {
  const std::string fault = gpu.params.text("fault", "none");
  scale_through_shared<<<1, block>>>(gpu.buffer<float>("x"), gpu.buffer<float>("y"),
                                     gpu.buffer<int>("calls"), fault == "read" ? block : count,
                                     fault == "race" ? 1 : 0, fault == "banks" ? 32 : 33);
}

const bool added = add_cuda_variant("scale", "gpu", launch, {"fault"});

}  // namespace
}  // namespace layerprof
