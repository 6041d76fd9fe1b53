#include "harness/worker/cache_flush.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <fstream>
#include <string>
#include <vector>

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace layerprof {
namespace {

constexpr size_t flush_stride_bytes = 64;

#ifdef __x86_64__
bool has_clflushopt() {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) != 0 && (ebx & bit_CLFLUSHOPT) != 0;
}

void flush_line(std::uintptr_t address) {
  static const bool use_clflushopt = has_clflushopt();
  // NOLINTNEXTLINE(bugprone-branch-clone): the check ignores the assembly text
  if (use_clflushopt) {
    asm volatile("clflushopt (%0)" : : "r"(address) : "memory");
  } else {
    asm volatile("clflush (%0)" : : "r"(address) : "memory");
  }
}

void wait_for_flushes() {
  asm volatile("mfence" ::: "memory");
}
#else
void flush_line(std::uintptr_t address) {
  asm volatile("dc civac, %0" : : "r"(address) : "memory");
}

void wait_for_flushes() {
  asm volatile("dsb sy" ::: "memory");
}
#endif

}  // namespace

void flush_caches() {
  const auto page_bytes = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  // These are static, because freeing them could unmap pages that are about to be flushed.
  static std::vector<std::pair<std::uintptr_t, std::uintptr_t>> mappings;
  static std::vector<unsigned char> resident(4096);
  mappings.clear();
  std::ifstream maps("/proc/self/maps");
  for (std::string entry; std::getline(maps, entry);) {
    if (!entry.contains(" rw-p ") || entry.ends_with("[stack]")) continue;
    mappings.emplace_back(std::stoull(entry, nullptr, 16),
                          std::stoull(entry.substr(entry.find('-') + 1), nullptr, 16));
  }
  for (auto [begin, end] : mappings) {
    for (size_t bytes = 0; begin < end; begin += bytes) {
      bytes = std::min(end - begin, resident.size() * page_bytes);
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      if (mincore(reinterpret_cast<void*>(begin), bytes, resident.data()) != 0) continue;
      for (size_t page_offset = 0; page_offset < bytes; page_offset += page_bytes) {
        for (size_t k = 0; (resident[page_offset / page_bytes] & 1) != 0 && k < page_bytes;
             k += flush_stride_bytes)
          flush_line(begin + page_offset + k);
      }
    }
  }
  wait_for_flushes();
}

}  // namespace layerprof
