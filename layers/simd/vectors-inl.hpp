// Helpers for vector code. Like every -inl.hpp file, it is compiled once per instruction set.
#if defined(LAYERPROF_VECTORS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef LAYERPROF_VECTORS_INL
#undef LAYERPROF_VECTORS_INL
#else
#define LAYERPROF_VECTORS_INL
#endif

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace layerprof::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
using full_t = hn::ScalableTag<T>;

template <class T>
constexpr size_t lanes = hn::MaxLanes(full_t<T>());

template <class T>
constexpr size_t line = 64 / sizeof(T);

constexpr size_t registers = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 32 : 16;

// Calls body(tag, i) to cover `count` elements, with full vectors and then successively narrower
// ones. Masked loads and stores would be shorter, but the cache model cannot trace them, and before
// AVX-512 they access adjacent elements.
template <class T, size_t width = lanes<T>, class Body>
HWY_INLINE void for_each_vector(size_t count, const Body& body, size_t i = 0) {
  const hn::CappedTag<T, width> d;
  if constexpr (width == lanes<T>) {
    for (; i + width <= count; i += width) body(d, i);
    if (i == count) return;
  } else if (i + width <= count) {
    body(d, i);
    i += width;
  }
  if constexpr (width > 1) for_each_vector<T, width / 2>(count, body, i);
}

// Returns `pointer` through an optimization barrier, so that the compiler does not recompute it
// from its operands in a loop that has no registers left for them.
template <class T>
HWY_INLINE T* opaque(T* pointer) {
  asm("" : "+r"(pointer));
  return pointer;
}

// Returns `value`, which then stays in memory during the enclosing loop. When GCC runs out of
// general registers it spills to vector registers, and reloading from those occupies an FMA port.
template <class T>
HWY_INLINE T read_from_memory(T& value) {
  asm volatile("" : "+m"(value));
  return value;
}

// Loads a value that is used several times. On x86, GCC would otherwise reload it for each use.
template <class D>
HWY_INLINE hn::Vec<D> load_once(D d, const hn::TFromD<D>* from) {
  auto vector = hn::LoadU(d, from);
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  asm("" : "+v"(vector.raw));
#endif
  return vector;
}

// Prefetches into L2. L1's associativity is too low for lines of rows that are 4 KiB apart.
HWY_INLINE void prefetch(const void* address) {
  __builtin_prefetch(address, 0, 2);
}

}  // namespace layerprof::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
