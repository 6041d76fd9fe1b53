#pragma once

// Checked calls into CUDA's runtime and driver.

#include <cuda_runtime.h>

#include <stdexcept>
#include <string>

#if CUDART_VERSION < 12050
#error "layerprof needs CUDA 12.5 or later"
#endif

namespace layerprof {

// Throws std::runtime_error unless `status` is cudaSuccess. The worker is then discarded, because
// some errors corrupt the process's CUDA context.
inline void check_cuda(cudaError_t status) {
  if (status == cudaSuccess) return;
  throw std::runtime_error(std::string("CUDA reported ") + cudaGetErrorName(status) + ": " +
                           cudaGetErrorString(status));
}

// A function of the driver API, whose status codes equal the runtime's. It is looked up at run
// time, so that a kernel's library also loads on a machine without the driver.
template <class... Arguments>
class driver_function_t {
 public:
  explicit driver_function_t(const char* name) {
    constexpr unsigned api_version = 12050;
    check_cuda(cudaGetDriverEntryPointByVersion(name, &address_, api_version, cudaEnableDefault));
    if (address_ == nullptr) {
      throw std::runtime_error(std::string("NVIDIA's driver lacks ") + name +
                               "; layerprof needs a driver for CUDA 12.5 or later");
    }
  }

  void operator()(Arguments... arguments) const {
    check_cuda(reinterpret_cast<cudaError_t (*)(Arguments...)>(address_)(arguments...));
  }

 private:
  void* address_ = nullptr;
};

// A timestamp on the GPU's clock.
class device_event_t {
 public:
  device_event_t() { check_cuda(cudaEventCreate(&event_)); }

  // Takes the timestamp when the default stream's earlier work has finished.
  void record() const { check_cuda(cudaEventRecord(event_)); }

  // Takes the timestamp when the earlier work of all streams has finished. Unlike a
  // cudaDeviceSynchronize() before record(), this adds no round trip to the host.
  void record_after_all_streams() const {
    static const driver_function_t<void**> get_context("cuCtxGetCurrent");
    static const driver_function_t<void*, cudaEvent_t> record_context("cuCtxRecordEvent");
    void* context = nullptr;
    get_context(&context);
    record_context(context, event_);
  }

  // Both events must have completed.
  double get_seconds_since(const device_event_t& start) const {
    float milliseconds = 0;
    check_cuda(cudaEventElapsedTime(&milliseconds, start.event_, event_));
    return 1e-3 * milliseconds;
  }

 private:
  cudaEvent_t event_ = nullptr;
};

}  // namespace layerprof
