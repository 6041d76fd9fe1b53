#include <malloc.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <new>

#include "harness/tracer/hooks.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier)
namespace layerprof {
namespace {

// The tracer's allocations are interleaved with the kernel's, and would move a temporary block to a
// new address each time. Each thread therefore caches its most recently freed blocks, which
// reproduces the reuse in an untraced run.
constexpr size_t max_cached_blocks = 16;
std::array<std::vector<void*>, max_simulated_threads> cached_blocks;

void* reuse_block(const traced_thread_t& traced, size_t bytes, size_t alignment) {
  constexpr size_t max_mmap_padding = 4096 + 64;  // of a block that malloc maps separately
  std::vector<void*>& cache = cached_blocks[traced.number()];
  const auto match = std::find_if(cache.rbegin(), cache.rend(), [&](void* block) {
    const size_t usable = malloc_usable_size(block);
    return usable >= bytes && usable - bytes <= std::min(bytes + 32, max_mmap_padding) &&
           reinterpret_cast<pointer_t>(block) % alignment == 0;
  });
  if (match == cache.rend()) return nullptr;
  void* block = *match;
  cache.erase(std::next(match).base());
  return block;
}

void* allocate(size_t bytes, size_t alignment = alignof(std::max_align_t)) {
  traced_thread_t* traced = current_thread;
  if (traced == nullptr) return memalign(alignment, bytes);
  traced->team().synchronize(*traced);
  // A block's cache sets must not depend on the tracer's allocations, so large blocks are
  // page-aligned. The same holds for the start of a large tensor, which is the first huge page
  // boundary in its block.
  constexpr size_t page_bytes = address_map_t::page_bytes, huge_page_bytes = size_t{2} << 20;
  if (bytes >= page_bytes) alignment = std::max(alignment, page_bytes);
  if (bytes >= 2 * huge_page_bytes) alignment = std::max(alignment, huge_page_bytes);
  void* block = reuse_block(*traced, bytes, alignment);
  if (block == nullptr) block = memalign(alignment, bytes);
  if (block != nullptr)
    traced->team().simulation.record_allocation(reinterpret_cast<pointer_t>(block), bytes);
  return block;
}

void* allocate_or_throw(size_t bytes, size_t alignment = alignof(std::max_align_t)) {
  void* block = allocate(bytes, alignment);
  if (block == nullptr) throw std::bad_alloc();
  return block;
}

void deallocate(void* block) {
  traced_thread_t* traced = current_thread;
  if (traced == nullptr || block == nullptr) return std::free(block);
  traced->team().synchronize(*traced);
  traced->team().simulation.record_deallocation(reinterpret_cast<pointer_t>(block));
  std::vector<void*>& cache = cached_blocks[traced->number()];
  cache.push_back(block);
  if (cache.size() <= max_cached_blocks) return;
  std::free(cache.front());
  cache.erase(cache.begin());
}

}  // namespace

HOOK void* __wrap_calloc(size_t count, size_t size) {
  size_t bytes = 0;
  if (current_thread == nullptr || __builtin_mul_overflow(count, size, &bytes))
    return std::calloc(count, size);
  void* block = allocate(bytes);
  if (block == nullptr) return nullptr;
  record_access(block, bytes, access_kind_t::write);
  return std::memset(block, 0, bytes);
}

HOOK void* __wrap_realloc(void* old_block, size_t bytes) {
  void* block = allocate(bytes);
  if (block == nullptr || old_block == nullptr) return block;
  std::memcpy(block, old_block, std::min(bytes, malloc_usable_size(old_block)));
  deallocate(old_block);
  return block;
}

HOOK int __wrap_posix_memalign(void** block, size_t alignment, size_t bytes) {
  *block = allocate(bytes, alignment);
  return *block == nullptr ? ENOMEM : 0;
}

HOOK void* __wrap_mmap(void* hint, size_t bytes, int protection, int flags, int fd, off_t offset) {
  traced_thread_t* traced = current_thread;
  if (traced != nullptr) traced->team().synchronize(*traced);
  void* block = mmap(hint, bytes, protection, flags, fd, offset);
  if (traced != nullptr && block != MAP_FAILED) {
    traced->team().simulation.record_allocation(reinterpret_cast<pointer_t>(block), bytes);
  }
  return block;
}

HOOK int __wrap_munmap(void* block, size_t bytes) {
  if (traced_thread_t* traced = current_thread) {
    traced->team().synchronize(*traced);
    traced->team().simulation.record_deallocation(reinterpret_cast<pointer_t>(block));
  }
  return munmap(block, bytes);
}

// clang-format off
HOOK void* __wrap_malloc(size_t bytes) { return allocate(bytes); }
HOOK void* __wrap_aligned_alloc(size_t alignment, size_t bytes) { return allocate(bytes, alignment); }
HOOK void* __wrap_memalign(size_t alignment, size_t bytes) { return allocate(bytes, alignment); }
HOOK void __wrap_free(void* block) { deallocate(block); }

// The overloads of operator new and operator delete.
HOOK void* __wrap__Znwm(size_t bytes) { return allocate_or_throw(bytes); }
HOOK void* __wrap__Znam(size_t bytes) { return allocate_or_throw(bytes); }
HOOK void* __wrap__ZnwmSt11align_val_t(size_t bytes, size_t alignment) { return allocate_or_throw(bytes, alignment); }
HOOK void* __wrap__ZnamSt11align_val_t(size_t bytes, size_t alignment) { return allocate_or_throw(bytes, alignment); }
HOOK void* __wrap__ZnwmRKSt9nothrow_t(size_t bytes) { return allocate(bytes); }
HOOK void* __wrap__ZnamRKSt9nothrow_t(size_t bytes) { return allocate(bytes); }
HOOK void* __wrap__ZnwmSt11align_val_tRKSt9nothrow_t(size_t bytes, size_t alignment) { return allocate(bytes, alignment); }
HOOK void* __wrap__ZnamSt11align_val_tRKSt9nothrow_t(size_t bytes, size_t alignment) { return allocate(bytes, alignment); }
HOOK void __wrap__ZdlPv(void* block) { deallocate(block); }
HOOK void __wrap__ZdaPv(void* block) { deallocate(block); }
HOOK void __wrap__ZdlPvm(void* block) { deallocate(block); }
HOOK void __wrap__ZdaPvm(void* block) { deallocate(block); }
HOOK void __wrap__ZdlPvSt11align_val_t(void* block) { deallocate(block); }
HOOK void __wrap__ZdaPvSt11align_val_t(void* block) { deallocate(block); }
HOOK void __wrap__ZdlPvmSt11align_val_t(void* block) { deallocate(block); }
HOOK void __wrap__ZdaPvmSt11align_val_t(void* block) { deallocate(block); }
// clang-format on

}  // namespace layerprof
// NOLINTEND(bugprone-reserved-identifier)
