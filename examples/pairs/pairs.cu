// pairs.cpp's workload on a GPU. Each thread counts the neighbours of one point.

#include "harness/workloads/cuda.hpp"

namespace layerprof {
namespace {

using count_t = unsigned long long;  // atomicAdd takes no size_t

struct points_t {
  const double *x, *y;
  size_t count;
  double limit;  // the maximum squared distance
};

__device__ bool is_near(double dx, double dy, double limit) {
  return dx * dx + dy * dy <= limit;
}

// Every point against every point, so each pair is counted twice.
__global__ void all_pairs(points_t points, count_t* pairs) {
  const size_t i = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i >= points.count) return;
  const double x = points.x[i], y = points.y[i];
  unsigned neighbour_count = 0;
  for (size_t j = 0; j < points.count; ++j) {
    neighbour_count += is_near(x - points.x[j], y - points.y[j], points.limit) && j != i;
  }
  atomicAdd(pairs, count_t{neighbour_count});
}

__global__ void halve(count_t* pairs) {
  *pairs /= 2;
}

// Each pair once. The first threads have the most work.
__global__ void half_pairs(points_t points, count_t* pairs) {
  const size_t i = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i >= points.count) return;
  const double x = points.x[i], y = points.y[i];
  unsigned neighbour_count = 0;
  for (size_t j = i + 1; j < points.count; ++j) {
    neighbour_count += is_near(x - points.x[j], y - points.y[j], points.limit);
  }
  atomicAdd(pairs, count_t{neighbour_count});
}

// Each pair once. A block loads a tile of points into shared memory, and all its threads use it.
// A thread with no point must not return early, since it takes part in the loads and barriers.
__global__ void tiled_pairs(points_t points, count_t* pairs) {
  extern __shared__ double tile[];
  double *tile_x = tile, *tile_y = tile + blockDim.x;
  const size_t first = size_t{blockIdx.x} * blockDim.x, i = first + threadIdx.x;
  const bool has_point = i < points.count;
  const double x = has_point ? points.x[i] : 0, y = has_point ? points.y[i] : 0;
  unsigned neighbour_count = 0;
  for (size_t start = first; start < points.count; start += blockDim.x) {
    const unsigned size = points.count - start < blockDim.x ? points.count - start : blockDim.x;
    if (threadIdx.x < size) {
      tile_x[threadIdx.x] = points.x[start + threadIdx.x];
      tile_y[threadIdx.x] = points.y[start + threadIdx.x];
    }
    __syncthreads();
    for (unsigned k = start == first ? threadIdx.x + 1 : 0; k < size; ++k) {
      neighbour_count += is_near(x - tile_x[k], y - tile_y[k], points.limit);
    }
    __syncthreads();
  }
  if (has_point) atomicAdd(pairs, count_t{neighbour_count});
}

// Launches `kernel`, and returns the device pointer to its count.
count_t* launch(device_t& gpu, void (*kernel)(points_t, count_t*), size_t shared_per_thread = 0) {
  const double epsilon = gpu.settings.number("epsilon", 0.05);
  const points_t points{gpu.buffer<double>("x"), gpu.buffer<double>("y"), gpu.size("x"),
                        epsilon * epsilon};
  const size_t block = gpu.params.positive("block", 256);
  count_t* pairs = gpu.buffer<count_t>("pairs");
  check_cuda(cudaMemsetAsync(pairs, 0, sizeof(count_t)));
  kernel<<<blocks_for(points.count, block), block, block * shared_per_thread>>>(points, pairs);
  return pairs;
}

void gpu_all(device_t& gpu) {
  count_t* ordered_pairs = launch(gpu, all_pairs);
  halve<<<1, 1>>>(ordered_pairs);
}

void gpu_half(device_t& gpu) {
  launch(gpu, half_pairs);
}

void gpu_tiled(device_t& gpu) {
  launch(gpu, tiled_pairs, 2 * sizeof(double));
}

const bool added = add_cuda_variant("pairs", "gpu_all", gpu_all, {"block"}) &&
                   add_cuda_variant("pairs", "gpu_half", gpu_half, {"block"}) &&
                   add_cuda_variant("pairs", "gpu_tiled", gpu_tiled, {"block"});

}  // namespace
}  // namespace layerprof
