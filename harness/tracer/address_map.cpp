#include "harness/tracer/address_map.hpp"

#include <pthread.h>

#include "harness/tracer/libgomp_model.hpp"

namespace layerprof {
namespace {

// The allocator leaves at least this many bytes between blocks, so no valid object is within them.
constexpr size_t red_zone = 8;

}  // namespace

address_map_t::address_map_t(const std::vector<buffer_t>& buffers) {
  for (const buffer_t& buffer : buffers) {
    const auto begin = reinterpret_cast<pointer_t>(buffer.data), end = begin + buffer.bytes();
    tensors_.push_back({buffer.name, buffer.bytes(), buffer.element_bytes,
                        buffer.use == use_t::read, buffer.use == use_t::scratch});
    if (begin == end) continue;
    add_region({begin, end, tensors_.size() - 1});
    for (const pointer_t edge : {begin - red_zone, begin, end - 1, end + red_zone - 1}) {
      lookup_page(edge).has_buffer_edge = true;
    }
    for (pointer_t pointer = begin; buffer.use == use_t::read && pointer < end;
         pointer += page_bytes) {
      page_t& page = lookup_page(pointer);
      page.is_read_only = !page.has_buffer_edge;
    }
  }
  tensors_.push_back({"scratch"});
  tensors_.push_back({.name = "other", .is_persistent = true});
  tensors_.push_back({"libgomp"});
  const auto begin = reinterpret_cast<pointer_t>(libgomp_model::data.data());
  const pointer_t end = begin + libgomp_model::data.size();
  add_region({begin, end, tensors_.size() - 1});
  for (pointer_t pointer = begin; pointer < end; pointer += page_bytes)
    lookup_page(pointer).is_libgomp = true;
}

address_map_t::page_t& address_map_t::lookup_page(pointer_t pointer) {
  const pointer_t number = pointer / page_bytes;
  return pages_.try_emplace(number, page_t{number, pages_.size() * page_bytes}).first->second;
}

// All pages of a region are numbered together, so it is contiguous in the simulated address space,
// as it would be on huge pages.
void address_map_t::add_region(const region_t& region) {
  for (pointer_t page = region.begin / page_bytes; page * page_bytes < region.end; ++page) {
    lookup_page(page * page_bytes);
  }
  regions_[region.end] = region;
  ++generation_;
}

address_map_t::region_t address_map_t::find_region(pointer_t pointer) const {
  const auto next = regions_.upper_bound(pointer);
  if (next != regions_.end() && next->second.begin <= pointer) return next->second;
  return {next == regions_.begin() ? 0 : std::prev(next)->first,
          next == regions_.end() ? ~pointer_t{0} : next->second.begin, other_index()};
}

void address_map_t::add_stack() {
  // The maximum distance from this frame to the kernel's first frame.
  constexpr size_t tracer_frame_bytes = 512;
  const auto frame = reinterpret_cast<pointer_t>(__builtin_frame_address(0));
  if (is_stack_address(frame)) return;
  pthread_attr_t attributes;
  void* low_address = nullptr;
  size_t bytes = 0;
  pthread_getattr_np(pthread_self(), &attributes);
  pthread_attr_getstack(&attributes, &low_address, &bytes);
  pthread_attr_destroy(&attributes);
  stacks_[frame + tracer_frame_bytes] = reinterpret_cast<pointer_t>(low_address);
}

bool address_map_t::is_stack_address(pointer_t pointer) const {
  const auto stack = stacks_.upper_bound(pointer);
  return stack != stacks_.end() && stack->second <= pointer;
}

void address_map_t::add_scratch(pointer_t begin, size_t bytes) {
  if (bytes != 0) add_region({begin, begin + bytes, scratch_index()});
}

void address_map_t::remove(pointer_t begin) {
  if (const region_t region = find_region(begin); region.tensor != other_index())
    regions_.erase(region.end);
  ++generation_;
}

std::optional<address_map_t::overrun_t> address_map_t::find_overrun(pointer_t begin,
                                                                    pointer_t end) const {
  for (const pointer_t pointer : {begin, end - 1}) {
    const region_t gap = find_region(pointer);
    if (gap.tensor != other_index()) continue;
    const size_t below =
        begin < gap.begin + red_zone ? find_region(gap.begin - 1).tensor : other_index();
    const size_t above = end > gap.end - red_zone ? find_region(gap.end).tensor : other_index();
    if (below < scratch_index()) return overrun_t{below, false};
    if (above < scratch_index()) return overrun_t{above, true};
  }
  return std::nullopt;
}

}  // namespace layerprof
