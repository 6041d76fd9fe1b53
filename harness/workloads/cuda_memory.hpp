#pragma once

// Named allocations of device memory, each between two guard regions that detect stray writes.

#include <map>
#include <vector>

#include "harness/workloads/cuda_calls.hpp"

namespace layerprof {

class device_memory_t {
 public:
  // Covers the 16-byte accesses of a block of 1,024 threads, and preserves cudaMalloc's alignment.
  static constexpr size_t default_guard_bytes = 16 * 1024;

  explicit device_memory_t(size_t guard_bytes) : guard_bytes_(guard_bytes) {}

  // Returns the allocation `name`, which is replaced only if its size differs from `bytes`.
  void* allocate_once(const std::string& name, size_t bytes) {
    const auto [entry, is_new] = allocations_.try_emplace(name);
    allocation_t& allocation = entry->second;
    if (is_new) allocation.index = allocations_.size();
    if (is_new || allocation.bytes != bytes) {
      check_cuda(cudaFree(allocation.start));
      void* start = nullptr;
      check_cuda(cudaMalloc(&start, bytes + 2 * guard_bytes_));
      allocation.start = static_cast<char*>(start);
      allocation.bytes = bytes;
      initialize(allocation);
    }
    return allocation.start + guard_bytes_;
  }

  // Returns the size of all allocations, without their guard regions.
  size_t get_total_bytes() const {
    size_t bytes = 0;
    for (const auto& [name, allocation] : allocations_) bytes += allocation.bytes;
    return bytes;
  }

  // Describes the first modified guard region. Returns an empty string if there is none.
  std::string find_stray_write() const {
    if (guard_bytes_ == 0) return {};
    std::vector<char> actual(guard_bytes_);
    for (const auto& [name, allocation] : allocations_) {
      const std::vector<char> expected = make_guard_pattern(allocation);
      for (const size_t offset : {guard_bytes_ + allocation.bytes, size_t{0}}) {
        check_cuda(cudaMemcpy(actual.data(), allocation.start + offset, guard_bytes_,
                              cudaMemcpyDeviceToHost));
        if (actual == expected) continue;
        return std::string("the variant writes ") +
               (offset == 0 ? "before the start of " : "past the end of ") + name + " on the GPU";
      }
    }
    return {};
  }

 private:
  struct allocation_t {
    char* start = nullptr;  // of the first guard region
    size_t bytes = 0;       // between the guard regions
    size_t index = 0;
  };

  // The pattern reads as about 2 in every floating-point type, so arithmetic changes it. It differs
  // between allocations, so a copy from one guard region to another is detected too.
  std::vector<char> make_guard_pattern(const allocation_t& allocation) const {
    std::vector<char> pattern(guard_bytes_, 0x40);
    for (size_t k = 0; k < guard_bytes_; k += 2) pattern[k] = static_cast<char>(allocation.index);
    return pattern;
  }

  void initialize(const allocation_t& allocation) const {
    // New device memory often holds zeros, which would hide a kernel that does not initialize it.
    if (allocation.bytes != 0) {
      check_cuda(cudaMemset(allocation.start + guard_bytes_, 0xff, allocation.bytes));
    }
    if (guard_bytes_ != 0) {
      const std::vector<char> pattern = make_guard_pattern(allocation);
      for (const size_t offset : {size_t{0}, guard_bytes_ + allocation.bytes}) {
        check_cuda(cudaMemcpy(allocation.start + offset, pattern.data(), guard_bytes_,
                              cudaMemcpyHostToDevice));
      }
    }
    check_cuda(cudaDeviceSynchronize());  // a non-blocking stream would not wait for these writes
  }

  size_t guard_bytes_;
  std::map<std::string, allocation_t> allocations_;
};

}  // namespace layerprof
