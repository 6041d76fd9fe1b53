#pragma once

// The physical pages of a worker: moving buffers to others, and counting first uses.

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <fstream>
#include <system_error>

#include "harness/workloads/buffer.hpp"
#include "layers/range.hpp"

namespace layerprof {

inline size_t get_page_bytes() {
  return static_cast<size_t>(sysconf(_SC_PAGESIZE));
}

// Moves the whole pages of a tensor_t's `buffer` to other physical pages. Its addresses and
// contents do not change. Physical addresses matter by the cache sets that they select, so only one
// cache-sized segment of a larger buffer is moved, which `placement` selects.
inline void move_to_new_pages(const buffer_t& buffer, size_t placement) {
  constexpr size_t huge_page_bytes = size_t{2} << 20, segment_bytes = 16 * huge_page_bytes;
  const size_t page_bytes = get_page_bytes();
  const size_t skipped_bytes = -reinterpret_cast<std::uintptr_t>(buffer.data) % page_bytes;
  if (buffer.bytes() < skipped_bytes + page_bytes) return;
  const size_t total_bytes = (buffer.bytes() - skipped_bytes) / page_bytes * page_bytes;
  const size_t offset = placement % divide_up(total_bytes, segment_bytes) * segment_bytes;
  const size_t bytes = std::min(segment_bytes, total_bytes - offset);
  char* const segment = static_cast<char*>(buffer.data) + skipped_bytes + offset;

  const size_t mapped_bytes = bytes + huge_page_bytes;
  auto* const mapping = static_cast<char*>(
      mmap(nullptr, mapped_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  if (mapping == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "mmap");
  // A huge page survives the move only if both addresses have the same alignment.
  const size_t head_bytes = static_cast<size_t>(segment - mapping) % huge_page_bytes;
  char* const copy = mapping + head_bytes;
  if (head_bytes != 0) munmap(mapping, head_bytes);
  munmap(copy + bytes, huge_page_bytes - head_bytes);
  if (buffer.bytes() >= huge_page_bytes) madvise(copy, bytes, MADV_HUGEPAGE);
  std::memcpy(copy, segment, bytes);
  if (mremap(copy, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, segment) == MAP_FAILED)
    throw std::system_error(errno, std::generic_category(), "mremap");
}

// Measures how much memory the process has faulted in since this object's construction.
class fault_meter_t {
 public:
  // A huge page is a single fault, and pages that were freed again are not resident, so this is the
  // larger of the two estimates.
  long get_faulted_bytes() const {
    const long pages = std::max(count_faults() - faults_, count_resident_pages() - resident_pages_);
    return pages * static_cast<long>(get_page_bytes());
  }

 private:
  static long count_faults() {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_minflt + usage.ru_majflt;
  }

  // Counts the pages that no file backs. Those of code are mapped several at a time, and cheaply.
  static long count_resident_pages() {
    long size = 0, resident = 0, file_backed = 0;
    std::ifstream("/proc/self/statm") >> size >> resident >> file_backed;
    return resident - file_backed;
  }

  long resident_pages_ = count_resident_pages(), faults_ = count_faults();
};

}  // namespace layerprof
