#include <cstring>

#include "harness/tracer/hooks.hpp"
#include "harness/tracer/uninstrumented_code.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses)
namespace layerprof {
namespace {

// Records and executes an atomic operation. Acquire and release operations order the surrounding
// accesses; relaxed ones do not.
template <class Operation>
[[gnu::always_inline]] inline auto run_atomic(const volatile void* pointer, size_t bytes,
                                              access_kind_t kind, int order, Operation operation) {
  record_access(pointer, bytes, kind);
  order &= 0xf;  // the higher bits are hints
  traced_thread_t* traced = current_thread;
  if (traced != nullptr && order != __ATOMIC_RELAXED) {
    traced->team().synchronize(*traced);
    const void* object = const_cast<const void*>(pointer);
    if (order != __ATOMIC_RELEASE) traced->team().acquire(*traced, object);
    if (is_write_access(kind) && order >= __ATOMIC_RELEASE) traced->team().release(*traced, object);
  }
  return operation();
}

// Records a copy block by block, so that source and destination compete for the cache as in a real
// copy.
[[gnu::always_inline]] inline void record_copy(void* destination, const void* source,
                                               size_t bytes) {
  if (current_thread == nullptr) return record_access(destination, bytes, access_kind_t::write);
  for (size_t offset = 0; offset < bytes; offset += block_bytes) {
    const size_t count = std::min(block_bytes, bytes - offset);
    const auto instruction = reinterpret_cast<pointer_t>(__builtin_return_address(0));
    // A span has a single access kind, so reads and writes use separate sites. Both addresses are
    // within the call instruction.
    record_access_at(instruction - 1, static_cast<const char*>(source) + offset, count,
                     access_kind_t::read);
    record_access_at(instruction, static_cast<char*>(destination) + offset, count,
                     access_kind_t::write);
  }
}

// Stops the trace if `slot`, in a vtable of libstdc++, holds a function that it cannot follow.
[[gnu::cold]] void check_virtual_call(const void* slot) {
  const void* function = *static_cast<const void* const*>(slot);
  traced_thread_t* traced = current_thread;
  if (traced != nullptr && uninstrumented_code::is_unsupported_virtual_function(function))
    traced->team().stop_thread(*traced, uninstrumented_code::make_stop_reason(function));
}

}  // namespace

#define ACCESSES(bytes)                                                             \
  HOOK void __tsan_read##bytes(void* pointer) {                                     \
    if (bytes == sizeof(void*) && uninstrumented_code::may_be_vtable_slot(pointer)) \
      check_virtual_call(pointer);                                                  \
    record_access(pointer, bytes, access_kind_t::read);                             \
  }                                                                                 \
  HOOK void __tsan_write##bytes(void* pointer) {                                    \
    record_access(pointer, bytes, access_kind_t::write);                            \
  }

#define ATOMIC(size, name, result, parameters, kind, ...)                                          \
  HOOK result __tsan_atomic##size##_##name parameters {                                            \
    return run_atomic(pointer, size / 8, access_kind_t::kind, order, [&] { return __VA_ARGS__; }); \
  }
#define UPDATE(size, T, name, builtin)                                            \
  ATOMIC(size, name, T, (volatile T * pointer, T value, int order), atomic_write, \
         builtin(pointer, value, __ATOMIC_SEQ_CST))
#define COMPARE_EXCHANGE \
  __atomic_compare_exchange_n(pointer, expected, value, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)
// Most OpenMP atomic updates, including all floating-point ones, compile to a compare-and-swap that
// the sanitizer does not instrument. With -fno-inline-atomics it becomes a call into libatomic.
#define LIBATOMIC(name, T)                                                    \
  HOOK bool name(volatile T* pointer, T* expected, T value, int order, int) { \
    return run_atomic(pointer, sizeof(T), access_kind_t::atomic_write, order, \
                      [&] { return COMPARE_EXCHANGE; });                      \
  }
#define COMPARE(size, T, name)                                                           \
  ATOMIC(size, name, int, (volatile T * pointer, T * expected, T value, int order, int), \
         atomic_write, COMPARE_EXCHANGE)
#define ATOMICS(size, T)                                                              \
  ATOMIC(size, load, T, (const volatile T* pointer, int order), atomic_read,          \
         __atomic_load_n(pointer, __ATOMIC_SEQ_CST))                                  \
  ATOMIC(size, store, void, (volatile T * pointer, T value, int order), atomic_write, \
         __atomic_store_n(pointer, value, __ATOMIC_SEQ_CST))                          \
  UPDATE(size, T, exchange, __atomic_exchange_n)                                      \
  UPDATE(size, T, fetch_add, __atomic_fetch_add)                                      \
  UPDATE(size, T, fetch_sub, __atomic_fetch_sub)                                      \
  UPDATE(size, T, fetch_and, __atomic_fetch_and)                                      \
  UPDATE(size, T, fetch_or, __atomic_fetch_or)                                        \
  UPDATE(size, T, fetch_xor, __atomic_fetch_xor)                                      \
  UPDATE(size, T, fetch_nand, __atomic_fetch_nand)                                    \
  COMPARE(size, T, compare_exchange_strong)                                           \
  COMPARE(size, T, compare_exchange_weak)

// clang-format off
ACCESSES(1) ACCESSES(2) ACCESSES(4) ACCESSES(8) ACCESSES(16)
ATOMICS(8, std::uint8_t) ATOMICS(16, std::uint16_t) ATOMICS(32, std::uint32_t) ATOMICS(64, std::uint64_t)
LIBATOMIC(__wrap___atomic_compare_exchange_1, std::uint8_t)
LIBATOMIC(__wrap___atomic_compare_exchange_2, std::uint16_t)
LIBATOMIC(__wrap___atomic_compare_exchange_4, std::uint32_t)
LIBATOMIC(__wrap___atomic_compare_exchange_8, std::uint64_t)

HOOK void __tsan_init() {}
HOOK void __tsan_atomic_signal_fence(int /*order*/) {}
// clang-format on

HOOK void __tsan_read_range(void* pointer, size_t bytes) {
  record_access(pointer, bytes, access_kind_t::read);
}

HOOK void __tsan_write_range(void* pointer, size_t bytes) {
  record_access(pointer, bytes, access_kind_t::write);
}

HOOK void __tsan_vptr_update(void* pointer, void* /*value*/) {
  record_access(pointer, sizeof(void*), access_kind_t::write);
}

HOOK void __tsan_atomic_thread_fence(int /*order*/) {
  if (current_thread != nullptr) current_thread->team().record_fence();
}

HOOK void* __wrap_memset(void* destination, int value, size_t bytes) {
  record_access(destination, bytes, access_kind_t::write);
  return std::memset(destination, value, bytes);
}

HOOK void* __wrap_memcpy(void* destination, const void* source, size_t bytes) {
  record_copy(destination, source, bytes);
  return std::memcpy(destination, source, bytes);
}

HOOK void* __wrap_memmove(void* destination, const void* source, size_t bytes) {
  record_copy(destination, source, bytes);
  return std::memmove(destination, source, bytes);
}

}  // namespace layerprof
// NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses)
