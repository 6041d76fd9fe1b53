#pragma once

// A host implementation of the CUDA runtime functions that layerprof and its examples use. Its
// times are meaningless. The threads of a block are coroutines that switch at barriers. Device
// memory ends at a guard page, and is inaccessible to host code.

#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <map>
#include <string_view>
#include <utility>
#include <vector>

#define CUDART_VERSION 13000
#define __global__
#define __device__
#define __shared__ static
#define __launch_bounds__(threads)

enum cudaError_t {
  cudaSuccess,
  cudaErrorInvalidConfiguration = 9,
  cudaErrorInsufficientDriver = 35,
  cudaErrorNoDevice = 100,
  cudaErrorIllegalAddress = 700
};
enum cudaMemcpyKind { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost, cudaMemcpyDeviceToDevice };
enum { cudaEnableDefault, cudaStreamNonBlocking };
using cudaEvent_t = double*;
using cudaStream_t = int*;

struct dim3 {
  unsigned x, y;
  dim3(unsigned x = 1, unsigned y = 1) : x(x), y(y) {}
};
struct uint4 {
  unsigned x, y, z, w;
};
struct cudaDeviceProp {
  char name[256] = "Stub";
  int major = 9, minor = 0, l2CacheSize = 1 << 18, multiProcessorCount = 1;
};

static dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace stub {

constexpr size_t page_bytes = 4096, stack_bytes = 1 << 15, max_threads = 1024;

static cudaError_t last_error, sticky_error;
static double clock_offset;  // seconds added to the clock of the events
static std::map<void*, std::pair<char*, size_t>> mappings;
static void* shared_memory;
static ucontext_t scheduler, threads[max_threads];
static std::function<void()> kernel;
static size_t waiting_count;
static sigjmp_buf on_fault;
// Launches in a non-blocking stream, which run only when all streams are waited for.
static std::vector<std::function<void()>> pending_launches;

// With STUB_DELAY_SECONDS, each copy and the first launch appear to take that much longer.
static void advance_clock() {
  if (const char* seconds = std::getenv("STUB_DELAY_SECONDS")) clock_offset += std::atof(seconds);
}

static void* allocate(size_t bytes) {
  const size_t size = (bytes + page_bytes - 1) / page_bytes * page_bytes;
  char* start =
      (char*)mmap(nullptr, size + page_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mappings[start + size - bytes] = {start, size};
  return start + size - bytes;
}

static void release(void* memory) {
  if (const auto node = mappings.extract(memory)) {
    munmap(node.mapped().first, node.mapped().second + page_bytes);
  }
}

// As in CUDA, a fault invalidates the context permanently, and only a later call reports it.
static cudaError_t run_on_device(const std::function<void()>& work) {
  if (sticky_error != cudaSuccess) return sticky_error;
  struct sigaction handler = {}, previous_handler;
  handler.sa_handler = [](int) { siglongjmp(on_fault, 1); };
  sigaction(SIGSEGV, &handler, &previous_handler);
  for (const auto& [_, range] : mappings)
    mprotect(range.first, range.second, PROT_READ | PROT_WRITE);
  if (sigsetjmp(on_fault, 1) == 0) {
    work();
  } else {
    sticky_error = cudaErrorIllegalAddress;
  }
  for (const auto& [_, range] : mappings) mprotect(range.first, range.second, PROT_NONE);
  sigaction(SIGSEGV, &previous_handler, nullptr);
  return cudaSuccess;
}

static void run_block() {
  static char stacks[stack_bytes * max_threads];
  const unsigned count = blockDim.x * blockDim.y;
  for (unsigned k = 0; k < count; ++k) {
    getcontext(&threads[k]);
    threads[k].uc_stack = {&stacks[k * stack_bytes], 0, stack_bytes};
    threads[k].uc_link = &scheduler;
    makecontext(&threads[k], +[] { kernel(); }, 0);
  }
  do {
    waiting_count = 0;
    for (unsigned k = 0; k < count; ++k) {
      threadIdx = {k % blockDim.x, k / blockDim.x};
      swapcontext(&scheduler, &threads[k]);
    }
    if (waiting_count != 0 && waiting_count != count)
      std::abort();  // not all threads reached the barrier
  } while (waiting_count != 0);
}

template <class Kernel>
auto launch(Kernel function, dim3 grid, dim3 block, size_t shared_bytes = 0,
            cudaStream_t stream = nullptr) {
  const auto run_grid = [=](auto... values) {
    const unsigned count = block.x * block.y;
    if (count == 0 || count > max_threads || grid.x == 0 || shared_bytes > 48 << 10) {
      last_error = cudaErrorInvalidConfiguration;
      return;
    }
    if (!kernel) advance_clock();
    kernel = [&] { function(values...); };
    gridDim = grid, blockDim = block, shared_memory = allocate(shared_bytes);
    run_on_device([] {
      for (blockIdx.y = 0; blockIdx.y < gridDim.y; ++blockIdx.y) {
        for (blockIdx.x = 0; blockIdx.x < gridDim.x; ++blockIdx.x) run_block();
      }
    });
    release(shared_memory);
  };
  return [=](auto... values) {
    if (stream == nullptr) return run_grid(values...);
    pending_launches.push_back([=] { run_grid(values...); });
  };
}

}  // namespace stub

static void __syncthreads() {
  ++stub::waiting_count;
  swapcontext(&stub::threads[threadIdx.y * blockDim.x + threadIdx.x], &stub::scheduler);
}

// These are barriers for the whole block, so all of its warps must call them equally often.
#define __syncwarp __syncthreads
template <class T>
T __shfl_xor_sync(unsigned, T value, unsigned mask) {
  static T values[stub::max_threads];
  const unsigned thread = threadIdx.y * blockDim.x + threadIdx.x;
  values[thread] = value;
  __syncthreads();
  value = values[thread ^ mask];
  __syncthreads();
  return value;
}

static long long clock64() {
  return std::chrono::steady_clock::now().time_since_epoch() / std::chrono::nanoseconds(1);
}

template <class T>
T atomicAdd(T* sum, T value) {
  return std::exchange(*sum, *sum + value);
}
static uint4 __ldcg(const uint4* value) {
  return *value;
}
using std::max;

static const char* cudaGetErrorName(cudaError_t status) {
  return status == cudaErrorIllegalAddress         ? "cudaErrorIllegalAddress"
         : status == cudaErrorInvalidConfiguration ? "cudaErrorInvalidConfiguration"
                                                   : "cudaErrorNoDevice";
}
static const char* cudaGetErrorString(cudaError_t status) {
  return cudaGetErrorName(status);
}
static cudaError_t cudaGetLastError() {
  return std::exchange(stub::last_error, cudaSuccess);
}
static cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) {
  *stream = new int;
  return stub::sticky_error;
}
static cudaError_t cudaDeviceSynchronize() {
  for (const auto& launch : std::exchange(stub::pending_launches, {})) launch();
  return stub::sticky_error;
}
static cudaError_t cudaGetDeviceProperties(cudaDeviceProp*, int) {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  return visible != nullptr && *visible == 0 ? cudaErrorNoDevice : cudaSuccess;
}

static cudaError_t cudaMalloc(void** memory, size_t bytes) {
  *memory = stub::allocate(bytes);
  return stub::sticky_error;
}
static cudaError_t cudaFree(void* memory) {
  // With STUB_CONTEXT_SECONDS, the first call takes that long, as if it created a context.
  static const char* seconds = std::getenv("STUB_CONTEXT_SECONDS");
  if (seconds != nullptr) usleep(1e6 * std::atof(std::exchange(seconds, nullptr)));
  stub::release(memory);
  return stub::sticky_error;
}
static cudaError_t cudaMemset(void* to, int value, size_t bytes) {
  return stub::run_on_device([=] { std::memset(to, value, bytes); });
}
static cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  if (kind != cudaMemcpyDeviceToDevice) stub::advance_clock();
  return stub::run_on_device([=] { std::memcpy(to, from, bytes); });
}
#define cudaMemsetAsync cudaMemset
#define cudaMemcpyAsync cudaMemcpy

static cudaError_t cudaEventCreate(cudaEvent_t* event) {
  *event = new double;
  return stub::sticky_error;
}
static cudaError_t cudaEventRecord(cudaEvent_t event) {
  const std::chrono::duration<double> now = std::chrono::steady_clock::now().time_since_epoch();
  *event = now.count() + stub::clock_offset;
  return stub::sticky_error;
}
static cudaError_t cudaGetDriverEntryPointByVersion(std::string_view name, void** address, unsigned,
                                                    unsigned) {
  const auto record_context = [](void*, cudaEvent_t event) {
    cudaDeviceSynchronize();
    return cudaEventRecord(event);
  };
  *address = name == "cuCtxRecordEvent"  ? (void*)+record_context
             : name == "cuCtxGetCurrent" ? (void*)+[](void**) { return cudaSuccess; }
                                         : (void*)+[] { return cudaSuccess; };
  return cudaSuccess;
}
static cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  *milliseconds = 1e3 * (*end - *start);
  return stub::sticky_error;
}
