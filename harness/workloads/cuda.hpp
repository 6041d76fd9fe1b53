#pragma once

// The header to include in a .cu file. Write a function that launches kernels on the buffers of a
// device_t, and register it with add_cuda_variant(). Each call copies the inputs to the GPU before
// the launch, and the outputs back after it.

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <stdexcept>

#include "harness/workloads/cuda_calls.hpp"
#include "harness/workloads/cuda_memory.hpp"
#include "harness/workloads/device.hpp"
#include "harness/workloads/operands.hpp"

struct __half;
struct __nv_bfloat16;

namespace layerprof {

// Returns the number of blocks of `block` threads that provide one thread for each of `count`
// elements.
inline unsigned blocks_for(size_t count, size_t block) {
  return static_cast<unsigned>((count + block - 1) / block);
}

// Gives a launch function access to its parameters and to the device copies of the buffers.
class device_t {
 public:
  const settings_t& params;    // the values of the [params] keys that the variant declared
  const settings_t& settings;  // the settings that the workload was constructed with

  device_t(std::vector<buffer_t> buffers, const settings_t& params, const settings_t& settings)
      : params(params), settings(settings), buffers_(std::move(buffers)) {}

  // Returns the device pointer for the workload buffer or layer tensor `name`. A use_t::scratch
  // buffer has the same size on the device, but is not copied. Throws std::invalid_argument if
  // there is no such buffer or its element type is not T.
  template <class T>
  T* buffer(const std::string& name) const {
    const buffer_t& host = find_buffer(name);
    if (!has_element_type<std::remove_cv_t<T>>(host)) {
      throw std::invalid_argument("the element type of buffer '" + name +
                                  "' is not the T of buffer<T>()");
    }
    return static_cast<T*>(get_device_copy(host));
  }

  // Returns the number of elements in the buffer `name`.
  size_t size(const std::string& name) const { return find_buffer(name).count; }

  // Returns additional device memory for `count` elements. It is allocated on the first call with
  // this `name` and size, and is not cleared between calls.
  template <class T>
  T* scratch(const std::string& name, size_t count) const {
    return static_cast<T*>(get_memory().allocate_once("scratch " + name, count * sizeof(T)));
  }

  // Copies the buffers to the device, calls `launch`, and copies them back. The harness calls this.
  template <class Launch>
  void run(const Launch& launch) {
    device_log_t& log = get_device_log();
    [[maybe_unused]] static const bool has_context = create_context(log);
    static const std::array<device_event_t, 4> events;
    const auto& [start, launch_start, launch_end, end] = events;
    start.record();
    copy_buffers(cudaMemcpyHostToDevice, log.is_timed);
    // cudaMemcpy may return before its last transfer, and a non-blocking stream would not wait.
    check_cuda(cudaDeviceSynchronize());
    launch_start.record();
    launch(*this);
    check_cuda(cudaGetLastError());  // reports a failed launch
    launch_end.record_after_all_streams();
    check_cuda(cudaDeviceSynchronize());
    copy_buffers(cudaMemcpyDeviceToHost, log.is_timed);
    end.record();
    check_cuda(cudaDeviceSynchronize());
    if (is_under_tool()) select_profiled_call();
    if (log.is_timed) {
      log.calls.push_back(
          {launch_end.get_seconds_since(launch_start),
           launch_start.get_seconds_since(start) + end.get_seconds_since(launch_end),
           get_memory().get_total_bytes(), is_single_precision()});
    } else if (log.stray_write.empty()) {
      log.stray_write = get_memory().find_stray_write();
    }
  }

 private:
  // Whether the worker runs under compute-sanitizer or Nsight Compute.
  static bool is_under_tool() {
    static const bool is_set = std::getenv("LAYERPROF_CUDA_TOOL") != nullptr;
    return is_set;
  }

  // Guard regions would hide out-of-bounds accesses from compute-sanitizer.
  static device_memory_t& get_memory() {
    static device_memory_t memory(is_under_tool() ? 0 : device_memory_t::default_guard_bytes);
    return memory;
  }

  static bool create_context(device_log_t& log) {
    const auto start = std::chrono::steady_clock::now();
    check_cuda(cudaFree(nullptr));
    log.context_seconds +=
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    return true;
  }

  // Called after each call. Only the second is profiled, since the first may do one-time set-up.
  static void select_profiled_call() {
    static size_t call_count = 0;
    if (++call_count <= 2)
      driver_function_t<>(call_count == 1 ? "cuProfilerStart" : "cuProfilerStop")();
  }

  static void* get_device_copy(const buffer_t& host) {
    return get_memory().allocate_once(host.name, host.bytes());
  }

  // A checked call copies every buffer in both directions, so that the checker detects unwritten
  // outputs and modified inputs, as it does on the CPU.
  void copy_buffers(cudaMemcpyKind direction, bool is_timed) const {
    const bool is_upload = direction == cudaMemcpyHostToDevice;
    for (const buffer_t& host : buffers_) {
      if (host.use == use_t::scratch || host.bytes() == 0) continue;
      if (is_timed && host.use == (is_upload ? use_t::write : use_t::read)) continue;
      void* device = get_device_copy(host);
      check_cuda(cudaMemcpy(is_upload ? device : host.data, is_upload ? host.data : device,
                            host.bytes(), direction));
    }
  }

  // A host buffer of std::uint16_t or of a two-byte class may hold either half-precision format.
  template <class T>
  static bool has_element_type(const buffer_t& host) {
    const auto kind = host.scalar_type.kind;
    return host.element_bytes == sizeof(T) &&
           (kind == scalar_type_t::from_type<T>().kind ||
            (kind == scalar_type_t::float16 && std::is_same_v<T, __half>) ||
            (kind == scalar_type_t::bfloat16 && std::is_same_v<T, __nv_bfloat16>));
  }

  const buffer_t& find_buffer(const std::string& name) const {
    for (const buffer_t& host : buffers_) {
      if (host.name == name) return host;
    }
    std::string names;
    for (const buffer_t& host : buffers_) names += (names.empty() ? "" : ", ") + host.name;
    throw std::invalid_argument("the GPU has no buffer '" + name + "'; it has " + names);
  }

  bool is_single_precision() const {
    size_t max_bytes = 0;
    for (const buffer_t& host : buffers_) {
      const scalar_type_t type = host.scalar_type;
      if (type.kind == scalar_type_t::floating_point || type.is_half_precision()) {
        max_bytes = std::max(max_bytes, type.bytes);
      }
    }
    return max_bytes != 0 && max_bytes <= sizeof(float);
  }

  std::vector<buffer_t> buffers_;
};

// Registers `launch` as the variant `name` of `workload`, which a C++ file of the same config
// defines. `params` lists the keys that it reads from device_t::params. Returns true.
//
// It takes no variant_traits_t, because that type's default member initializers crash nvcc 13.0.
inline bool add_cuda_variant(const char* workload, const char* name, void (*launch)(device_t&),
                             const std::vector<std::string>& params = {}) {
  const variant_traits_t traits{params, false, ""};
  const auto bind = [launch](workload_t& instance, const settings_t& settings) -> call_t {
    return [launch, &instance, settings] {
      device_t(instance.buffers(), instance.params, settings).run(launch);
    };
  };
  return add_device_variant({{workload, "run", name, traits}, bind});
}

// Registers the variant `name` of a layer's `function`. `Launch` is a generic lambda without
// captures that takes the layer and a device_t&. `params` lists the keys that it reads. Returns
// true.
template <template <class> class Layer, class Launch>
bool add_cuda_variant(function_t function, const char* name, Launch /*launch*/,
                      const std::vector<std::string>& params = {}) {
  const variant_traits_t traits{params, false, ""};
  static const function_t registered_function = function;  // add_variant rejects capturing lambdas
  const auto call = [](auto& layer) {
    device_t(make_operand_buffers(layer.operands(registered_function)), layer.params, layer.params)
        .run([&](device_t& gpu) { Launch{}(layer, gpu); });
  };
  add_variant<Layer>(function, name, call, traits);
  return add_device_variant(
      {{Layer<float>::type_name, std::string(get_function_name(function)), name, traits}});
}

}  // namespace layerprof
