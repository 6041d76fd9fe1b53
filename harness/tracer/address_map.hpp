#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "harness/memory/access.hpp"
#include "harness/workloads/buffer.hpp"

namespace layerprof {

using pointer_t = std::uintptr_t;

// Maps each address of the traced program to the tensor that contains it, and to a simulated
// address. Pages are numbered in order of first use, so results do not depend on address space
// randomization.
class address_map_t {
 public:
  static constexpr size_t page_bytes = 4096;

  struct tensor_info_t {
    std::string name;
    size_t bytes = 0, element_bytes = 0;  // 0 for the entries that are not buffers
    bool is_input = false;
    bool is_persistent = false;  // data written here may affect the control flow of the next call
  };

  struct region_t {
    pointer_t begin = 0, end = 0;
    size_t tensor = 0;
  };

  struct overrun_t {
    size_t tensor;
    bool is_underrun;  // before the buffer's start, rather than past its end
  };

  struct page_t {
    pointer_t number = 0;
    address_t start = 0;           // its simulated address
    bool is_read_only = false;     // entirely inside a use_t::read buffer
    bool has_buffer_edge = false;  // a buffer begins or ends here
    bool is_libgomp = false;       // part of libgomp_model::data
  };

  explicit address_map_t(const std::vector<buffer_t>& buffers);

  // The workload's buffers, followed by "scratch" for memory that a call allocates, "other" for
  // stacks and static data, and "libgomp".
  const std::vector<tensor_info_t>& tensors() const { return tensors_; }
  size_t scratch_index() const { return tensors_.size() - 3; }
  size_t other_index() const { return tensors_.size() - 2; }

  const page_t& get_page(pointer_t pointer) {
    page_t& recent = recent_pages_[pointer / page_bytes * 0x9e3779b97f4a7c15 >> 54];
    if (recent.number != pointer / page_bytes) [[unlikely]]
      recent = lookup_page(pointer);
    return recent;
  }
  address_t translate(pointer_t pointer) { return get_page(pointer).start + pointer % page_bytes; }

  // Returns the region that contains `pointer`, or else the gap between regions, as tensor "other".
  region_t find_region(pointer_t pointer) const;
  // Incremented whenever a region is added or removed.
  size_t generation() const { return generation_; }
  void add_scratch(pointer_t begin, size_t bytes);
  // Removes the region at `begin`. It may be a named buffer that the call reallocates.
  void remove(pointer_t begin);

  // Registers the calling thread's stack, from the caller's frame downwards.
  void add_stack();
  bool is_stack_address(pointer_t pointer) const;

  // Returns the buffer whose red zone overlaps [begin, end), if any.
  std::optional<overrun_t> find_overrun(pointer_t begin, pointer_t end) const;

 private:
  page_t& lookup_page(pointer_t pointer);
  void add_region(const region_t& region);

  std::vector<tensor_info_t> tensors_;
  std::map<pointer_t, region_t> regions_;  // keyed by end address
  std::unordered_map<pointer_t, page_t> pages_;
  std::array<page_t, 1024> recent_pages_{};
  size_t generation_ = 1;
  std::map<pointer_t, pointer_t> stacks_;  // maps each stack's high address to its low address
};

}  // namespace layerprof
