// knapsack.cpp's two_rows on a GPU, with one launch per object. Each thread computes `per_thread`
// capacities, and the two variants differ only in which ones.

#include <utility>

#include "harness/workloads/cuda.hpp"
#include "objects.hpp"

namespace layerprof {
namespace {

// If `coalesced`, adjacent threads take adjacent capacities, so a warp's accesses merge into a few
// transactions. Otherwise each thread takes a contiguous range, as a CPU thread would.
template <bool coalesced>
__global__ void compute_row(const profit_t* previous_row, profit_t* row, size_t width,
                            size_t per_thread, const profit_t* object_weight,
                            const profit_t* object_profit) {
  const size_t thread = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  const size_t threads = size_t{gridDim.x} * blockDim.x;
  const size_t weight = *object_weight;
  const profit_t profit = *object_profit;
  for (size_t k = 0; k < per_thread; ++k) {
    const size_t c = coalesced ? k * threads + thread : thread * per_thread + k;
    if (c >= width) return;
    row[c] = c < weight ? previous_row[c] : max(previous_row[c], previous_row[c - weight] + profit);
  }
}

template <bool coalesced>
void two_rows(device_t& gpu) {
  const size_t width = gpu.size("rows") / 2;
  const size_t block = gpu.params.positive("block", 256);
  const size_t per_thread = gpu.params.positive("per_thread", 8);
  const unsigned blocks = blocks_for(width, block * per_thread);
  const profit_t* weights = gpu.buffer<profit_t>("weights");
  const profit_t* profits = gpu.buffer<profit_t>("profits");
  profit_t* previous_row = gpu.buffer<profit_t>("rows");
  profit_t* row = previous_row + width;

  check_cuda(cudaMemsetAsync(previous_row, 0, width * sizeof(profit_t)));
  for (size_t k = 0, count = gpu.size("weights"); k < count; ++k) {
    compute_row<coalesced>
        <<<blocks, block>>>(previous_row, row, width, per_thread, weights + k, profits + k);
    std::swap(previous_row, row);
  }
  check_cuda(cudaMemcpyAsync(gpu.buffer<profit_t>("best"), previous_row + width - 1,
                             sizeof(profit_t), cudaMemcpyDeviceToDevice));
}

const std::vector<std::string> sizes = {"block", "per_thread"};
const bool added = add_cuda_variant("knapsack", "gpu_coalesced", two_rows<true>, sizes) &&
                   add_cuda_variant("knapsack", "gpu_uncoalesced", two_rows<false>, sizes);

}  // namespace
}  // namespace layerprof
