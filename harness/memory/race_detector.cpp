#include "harness/memory/race_detector.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace layerprof {
namespace {

bool is_conflicting(access_kind_t a, access_kind_t b) {
  return (is_write_access(a) || is_write_access(b)) && !(is_atomic(a) && is_atomic(b));
}

void merge_clocks(std::vector<std::uint32_t>& into, const std::vector<std::uint32_t>& from) {
  into.resize(from.size());
  for (size_t t = 0; t < from.size(); ++t) into[t] = std::max(into[t], from[t]);
}

}  // namespace

race_detector_t::race_detector_t(size_t threads) : clocks_(threads, vector_clock_t(threads)) {
  for (size_t t = 0; t < threads; ++t) clocks_[t][t] = 1;
}

std::uint32_t& race_detector_t::get_list_head(size_t block) {
  list_t& list = lists_[block];
  if (list.epoch != epoch_) list = {epoch_, 0};
  return list.first;
}

std::optional<conflicting_access_t> race_detector_t::access(const access_t& access) {
  const vector_clock_t& clock = clocks_[access.thread];
  const std::uint32_t time = clock[access.thread];
  const mask_t touched = access.mask();
  std::uint32_t& first = get_list_head(access.block());
  std::optional<conflicting_access_t> earlier;
  bool is_recorded = false;

  for (std::uint32_t* link = &first; *link != 0;) {
    entry_t& entry = entries_[*link];
    if (entry.thread != access.thread) {
      const mask_t overlap = entry.bytes & touched;
      if (overlap != 0 && entry.time > clock[entry.thread] &&
          is_conflicting(entry.kind, access.kind)) {
        const address_t address = access.block() * block_bytes + std::countr_zero(overlap);
        earlier = {entry.thread, entry.site, entry.kind, address};
      }
    } else if (entry.kind == access.kind) {
      const bool is_same_entry = entry.time == time && entry.site == access.site;
      entry.bytes = is_same_entry ? entry.bytes | touched : entry.bytes & ~touched;
      is_recorded |= is_same_entry;
    }
    if (entry.bytes != 0) {
      link = &entry.next;
    } else {
      const std::uint32_t emptied = std::exchange(*link, entry.next);
      entry.next = std::exchange(free_list_, emptied);
    }
  }
  if (is_recorded) return earlier;

  const entry_t new_entry{touched, first, time, access.site, access.thread, access.kind};
  if (free_list_ == 0) {
    first = static_cast<std::uint32_t>(entries_.size());
    entries_.push_back(new_entry);
  } else {
    first = std::exchange(free_list_, entries_[free_list_].next);
    entries_[first] = new_entry;
  }
  return earlier;
}

void race_detector_t::acquire(size_t thread, const void* object) {
  if (const auto entry = released_.find(object); entry != released_.end()) {
    merge_clocks(clocks_[thread], entry->second);
  }
}

void race_detector_t::release(size_t thread, const void* object) {
  merge_clocks(released_[object], clocks_[thread]);
  ++clocks_[thread][thread];
}

void race_detector_t::record_barrier() {
  ++epoch_;
  entries_.resize(1);
  free_list_ = 0;
}

void race_detector_t::clear_range(address_t address, size_t bytes) {
  for (const address_t end = address + bytes; address < end;) {
    const size_t offset = address % block_bytes;
    const size_t count = std::min<size_t>(block_bytes - offset, end - address);
    for (std::uint32_t k = get_list_head(address / block_bytes); k != 0; k = entries_[k].next) {
      entries_[k].bytes &= ~make_mask(offset, count);
    }
    address += count;
  }
}

}  // namespace layerprof
