// A GPU variant of scale.cpp's workload. The parameter `fault` selects a bug to inject.

#include "harness/workloads/cuda.hpp"

namespace layerprof {
namespace {

__global__ void double_elements(const float* x, float* y, int* calls, size_t count) {
  if (threadIdx.x < count) y[threadIdx.x] = 2 * x[threadIdx.x];
  if (threadIdx.x == 0) ++*calls;
}

__global__ void spin(long long cycles) {
  for (const long long start = clock64(); clock64() - start < cycles;) continue;
}

// Takes at least 0.5 ms at a clock of up to 4 GHz.
void launch_in_stream(device_t& gpu) {
  static cudaStream_t stream = nullptr;
  if (stream == nullptr) check_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  spin<<<1, 1, 0, stream>>>(2'000'000);
  double_elements<<<1, 128, 0, stream>>>(gpu.buffer<float>("x"), gpu.buffer<float>("y"),
                                         gpu.buffer<int>("calls"), 100);
}

void launch(device_t& gpu) {
  const std::string fault = gpu.params.text("fault", "none");
  float *x = gpu.buffer<float>("x"), *y = gpu.buffer<float>("y");
  int* calls = gpu.buffer<int>("calls");
  if (fault == "type") gpu.buffer<int>("x");
  if (fault == "name") gpu.buffer<float>("z");
  if (fault == "address" || (fault == "late" && get_device_log().is_timed)) y = nullptr;
  float* intermediate = gpu.scratch<float>("intermediate", 100);
  if (fault == "uncleared") x = intermediate;
  double_elements<<<1, fault == "block" ? 2048 : 128>>>(x, y, calls, fault == "short" ? 99 : 100);
  double_elements<<<1, 128>>>(y, fault == "input" ? x : intermediate, gpu.scratch<int>("spare", 1),
                              100);
  if (fault == "overflow") double_elements<<<1, 128>>>(y, intermediate, calls + 1, 100);
  if (fault == "underflow") double_elements<<<1, 128>>>(y, intermediate, calls - 1, 100);
}

const bool added = add_cuda_variant("scale", "gpu", launch, {"fault"}) &&
                   add_cuda_variant("scale", "stream", launch_in_stream);

}  // namespace
}  // namespace layerprof
