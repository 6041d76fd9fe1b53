#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "harness/memory/access.hpp"
#include "harness/memory/sparse_array.hpp"

namespace layerprof {

// The earlier access of a data race.
struct conflicting_access_t {
  size_t thread;
  std::uint32_t site;
  access_kind_t kind;
  address_t address;  // the first byte that both accesses touch
};

// A happens-before race detector. It finds unordered accesses to one byte from two threads, of
// which at least one is a write and at least one is not atomic. Vector clocks track lock ordering.
// A barrier orders all accesses, so it clears the history.
class race_detector_t {
 public:
  explicit race_detector_t(size_t threads);

  // Records `access`, and returns an earlier access that it races with, if any.
  std::optional<conflicting_access_t> access(const access_t& access);
  void acquire(size_t thread, const void* object);
  void release(size_t thread, const void* object);
  // Call this for forks and joins too.
  void record_barrier();
  // Clears the history of newly allocated memory, since the allocator orders its new owner after
  // the previous one.
  void clear_range(address_t address, size_t bytes);

 private:
  using vector_clock_t = std::vector<std::uint32_t>;

  // The bytes of a block that a thread last accessed with one kind, logical time and site.
  struct entry_t {
    mask_t bytes;
    std::uint32_t next, time, site;
    std::uint8_t thread;
    access_kind_t kind;
  };

  struct list_t {
    std::uint32_t epoch = 0, first = 0;
  };

  std::uint32_t& get_list_head(size_t block);

  std::vector<vector_clock_t> clocks_;
  std::unordered_map<const void*, vector_clock_t> released_;
  sparse_array_t<list_t> lists_;
  std::vector<entry_t> entries_{1};  // index 0 terminates a list
  std::uint32_t free_list_ = 0;      // the first reusable entry
  std::uint32_t epoch_ = 1;
};

}  // namespace layerprof
