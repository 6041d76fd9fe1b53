// Prints the properties of the first GPU, one per line. With an argument, prints its measured peak
// rates instead. If a CUDA call fails, prints the error and exits with status 1.

#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <initializer_list>

namespace {

// All of these threads are resident at once on any GPU.
constexpr int block_size = 256, blocks_per_multiprocessor = 4;
// Independent chains of multiply-adds hide each other's latency.
constexpr int chain_count = 8, chain_length = 64;
// The launch overhead is negligible in a trial of this length.
constexpr float min_trial_milliseconds = 10;

void check_status(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::puts(status == cudaErrorInsufficientDriver
                ? "NVIDIA's driver is missing, or older than the CUDA toolkit"
                : cudaGetErrorString(status));
  std::exit(1);
}

template <class T>
__global__ void multiply_add(T* sink, T factor, int rounds) {
  T values[chain_count];
  for (int k = 0; k < chain_count; ++k) values[k] = threadIdx.x + k;
  for (int round = 0; round < rounds; ++round) {
#pragma unroll
    for (int k = 0; k < chain_count * chain_length; ++k) {
      values[k % chain_count] = values[k % chain_count] * factor + factor;
    }
  }
  T sum = 0;
  for (int k = 0; k < chain_count; ++k) sum += values[k];
  if (sum < 0) *sink = sum;  // never true, but it keeps the loop from being optimized out
}

// __ldcg bypasses the L1 cache.
__global__ void read_all(uint4* data, size_t count, int rounds) {
  const size_t first = blockIdx.x * blockDim.x + threadIdx.x, stride = gridDim.x * blockDim.x;
  unsigned sum = 0;
  for (int round = 0; round < rounds; ++round) {
#pragma unroll 4
    for (size_t k = first; k < count; k += stride) {
      const uint4 value = __ldcg(data + k);
      sum += value.x + value.y + value.z + value.w;
    }
  }
  if (sum != 0) data->x = sum;
}

// Prints the best rate of five trials. `launch(rounds)` performs `work` units per round.
template <class Launch>
void print_rate(double work, Launch launch) {
  cudaEvent_t start, end;
  check_status(cudaEventCreate(&start));
  check_status(cudaEventCreate(&end));
  launch(1);  // loads the kernel
  double best = 0;
  for (int rounds = 1, trial_count = 0; trial_count < 5;) {
    check_status(cudaEventRecord(start));
    launch(rounds);
    check_status(cudaEventRecord(end));
    check_status(cudaGetLastError());
    check_status(cudaDeviceSynchronize());
    float milliseconds = 0;
    check_status(cudaEventElapsedTime(&milliseconds, start, end));
    if (milliseconds < min_trial_milliseconds) {
      rounds *= 2;
      continue;
    }
    const double rate = work * rounds / (1e-3 * milliseconds);
    best = rate > best ? rate : best;
    ++trial_count;
  }
  std::printf("%g\n", best);
}

template <class T>
void print_flops(int grid_size, void* memory) {
  print_rate(2.0 * chain_count * chain_length * grid_size * block_size, [=](int rounds) {
    multiply_add<<<grid_size, block_size>>>(static_cast<T*>(memory), T(0.5), rounds);
  });
}

void print_bandwidth(int grid_size, void* memory, size_t bytes) {
  const size_t count = bytes / sizeof(uint4);
  std::printf("%zu ", bytes);
  print_rate(1.0 * count * sizeof(uint4), [=](int rounds) {
    read_all<<<grid_size, block_size>>>(static_cast<uint4*>(memory), count, rounds);
  });
}

}  // namespace

int main(int argc, char**) {
  check_status(cudaFree(nullptr));  // creates a context; fails if the GPU is in exclusive use
  cudaDeviceProp device;
  check_status(cudaGetDeviceProperties(&device, 0));
  if (argc == 1) {
    std::printf("%s\n%d%d\n%d\n", device.name, device.major, device.minor, device.l2CacheSize);
    return 0;
  }
  const size_t cache_bytes = device.l2CacheSize, buffer_bytes = 8 * cache_bytes;
  const int grid_size = blocks_per_multiprocessor * device.multiProcessorCount;
  void* memory = nullptr;
  check_status(cudaMalloc(&memory, buffer_bytes));
  check_status(cudaMemset(memory, 0, buffer_bytes));
  print_flops<float>(grid_size, memory);
  print_flops<double>(grid_size, memory);
  // Bandwidth falls gradually from that of the L2 cache to that of memory.
  for (const size_t quarters : {1, 2, 3, 4, 6, 8, 32}) {
    print_bandwidth(grid_size, memory, quarters * cache_bytes / 4);
  }
}
