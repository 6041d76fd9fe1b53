#include "harness/translator/heap.hpp"

#include <sys/mman.h>

#include <new>
#include <utility>

#include "harness/translator/system.hpp"

namespace layerprof::translator {
namespace {

constexpr size_t granule_bytes = 16;
constexpr size_t max_pooled_bytes = 64 << 10;  // a larger allocation has its own mapping
constexpr size_t slab_bytes = 32 << 20;

struct alignas(granule_bytes) header_t {
  size_t bytes;  // includes the header
  header_t* next_free;
};

std::array<header_t*, max_pooled_bytes / granule_bytes + 1> free_lists;  // by size in granules
uint8_t *slab_cursor, *slab_end;
size_t allocated_bytes;

// Used once mmap has failed, so that the current step can finish and translation can end cleanly.
alignas(granule_bytes) std::array<uint8_t, 2 * slab_bytes> reserve;
size_t used_reserve_bytes;

uint8_t* obtain_memory(size_t bytes) {
  if (uint8_t* memory = map_memory(bytes)) {
    invoke(SYS_madvise, memory, bytes, MADV_HUGEPAGE);
    return memory;
  }
  if (bytes > reserve.size() - used_reserve_bytes) __builtin_trap();
  return &reserve[std::exchange(used_reserve_bytes, used_reserve_bytes + bytes)];
}

void* allocate(size_t requested_bytes) {
  const size_t bytes = (requested_bytes + 2 * granule_bytes - 1) / granule_bytes * granule_bytes;
  allocated_bytes += bytes;
  void* memory = nullptr;
  if (bytes > max_pooled_bytes) {
    memory = obtain_memory(bytes);
  } else if (header_t*& list = free_lists[bytes / granule_bytes]; list != nullptr) {
    memory = std::exchange(list, list->next_free);
  } else {
    if (bytes > static_cast<size_t>(slab_end - slab_cursor)) {
      slab_cursor = obtain_memory(slab_bytes);
      slab_end = slab_cursor + slab_bytes;
    }
    memory = std::exchange(slab_cursor, slab_cursor + bytes);
  }
  return new (memory) header_t{bytes, nullptr} + 1;
}

void deallocate(void* memory) {
  if (memory == nullptr) return;
  header_t* header = static_cast<header_t*>(memory) - 1;
  allocated_bytes -= header->bytes;
  if (header->bytes <= max_pooled_bytes) {
    header->next_free = std::exchange(free_lists[header->bytes / granule_bytes], header);
  } else if (to_word(header) - to_word(reserve.data()) >= reserve.size()) {
    unmap_memory(header, header->bytes);
  }
}

}  // namespace

size_t get_heap_bytes() {
  return used_reserve_bytes != 0 ? SIZE_MAX : allocated_bytes;
}

}  // namespace layerprof::translator

// exports.map keeps these local to the library.
void* operator new(std::size_t bytes) {
  return layerprof::translator::allocate(bytes);
}
void operator delete(void* memory) noexcept {
  layerprof::translator::deallocate(memory);
}
void operator delete(void* memory, std::size_t /*bytes*/) noexcept {
  layerprof::translator::deallocate(memory);
}
