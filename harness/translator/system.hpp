#pragma once

// Direct system calls. The translator's own code (the host) can run while a translated thread (a
// guest) holds any of libc's locks, and with any guest's thread-local storage. The host therefore
// uses no part of libc that has state, such as malloc, stdio or errno.

#include <sys/syscall.h>

#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <ctime>
#include <type_traits>

namespace layerprof::translator {

using std::int64_t;
using std::size_t;
using std::uint16_t;
using std::uint32_t;
using std::uint64_t;
using std::uint8_t;

inline constexpr size_t page_bytes = 4096;
inline constexpr int64_t no_deadline = INT64_MAX;

template <class Value>
uint64_t to_word(Value value) {
  if constexpr (std::is_null_pointer_v<Value>) {
    return 0;
  } else if constexpr (std::is_pointer_v<Value>) {
    return std::bit_cast<uint64_t>(value);
  } else {
    return static_cast<uint64_t>(value);
  }
}

template <class Target = void>
Target* to_pointer(uint64_t address) {
  return reinterpret_cast<Target*>(address);  // NOLINT(performance-no-int-to-ptr)
}

// A system call's number, followed by its arguments.
using system_call_t = std::array<uint64_t, 7>;

// Returns the call's result, which is -errno on failure.
int64_t invoke(const system_call_t& call);

template <class... Arguments>
int64_t invoke(int number, Arguments... arguments) {
  return invoke(system_call_t{to_word(number), to_word(arguments)...});
}

// The result of a system call that a signal preempted, and that must run again after the handler.
inline constexpr int64_t restart_result = -512;

// Like `invoke`, but returns restart_result if `has_signal` is set before the call starts, or if
// the signal handler calls redirect_interrupted_call.
int64_t invoke_interruptibly(const system_call_t& call, const std::atomic<uint32_t>& has_signal);

// For signal handlers. Each returns the address at which to continue, given the interrupted `pc`.
uint64_t redirect_interrupted_call(uint64_t pc);
uint64_t redirect_faulting_copy(uint64_t pc);

// Copies from or to an address that a guest supplied. Returns the number of bytes that were copied
// before any fault.
size_t copy_checked(void* destination, const void* source, size_t bytes);

template <class Value>
bool read_guest(uint64_t address, Value& value) {
  return copy_checked(&value, to_pointer(address), sizeof value) == sizeof value;
}

template <class Value>
bool write_guest(uint64_t address, const Value& value) {
  return copy_checked(to_pointer(address), &value, sizeof value) == sizeof value;
}

// Returns zeroed, writable memory that is committed on first use, or nullptr.
uint8_t* map_memory(size_t bytes);
void unmap_memory(void* memory, size_t bytes);

int64_t get_nanoseconds(clockid_t clock = CLOCK_MONOTONIC);

// Sleeps while `word` equals `expected`, at most until `deadline` on the monotonic clock. It may
// return early.
void wait_on_futex(const std::atomic<uint32_t>& word, uint32_t expected,
                   int64_t deadline = no_deadline);
void wake_futex(const std::atomic<uint32_t>& word);

bool is_thread_alive(int64_t thread_id);

using entry_point_t = void (*)(void* argument);

extern "C" {
[[noreturn]] void layerprof_call_on_stack(void* argument, entry_point_t function, void* stack_top);
// `call` is a clone system call with a new stack. The child calls function(argument), which must
// not return.
int64_t layerprof_clone(const system_call_t* call, entry_point_t function, void* argument);
// Loads the registers, the signal mask and the signal stack of a ucontext_t.
[[noreturn]] void layerprof_load_context(void* context);
// The return address of the translator's signal handlers.
void layerprof_return_from_signal();
}

}  // namespace layerprof::translator
