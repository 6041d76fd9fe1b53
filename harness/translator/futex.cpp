// Emulates the futexes that are private to the process, so that the kernel does not decide the
// order in which threads wake. A waiter's pc stays at its system call, and its registers hold the
// address and the bit set.

#include <linux/futex.h>

#include <cerrno>

#include "harness/translator/scheduler.hpp"

namespace layerprof::translator {
namespace {

int get_operation(const system_call_t& call) {
  return static_cast<int>(call[2]) & FUTEX_CMD_MASK;
}

uint32_t get_bitset(const system_call_t& call) {
  const int operation = get_operation(call);
  return operation == FUTEX_WAIT || operation == FUTEX_WAKE ? FUTEX_BITSET_MATCH_ANY
                                                            : static_cast<uint32_t>(call[6]);
}

// Returns the deadline on the monotonic clock, or -errno.
int64_t read_deadline(const system_call_t& call) {
  constexpr int64_t nanoseconds_per_second = 1'000'000'000, max_seconds = int64_t{1} << 32;
  timespec timeout{};
  if (call[4] == 0) return no_deadline;
  if (!read_guest(call[4], timeout)) return -EFAULT;
  if (timeout.tv_sec < 0 || to_word(timeout.tv_nsec) >= nanoseconds_per_second) return -EINVAL;
  const int64_t time =
      std::min(timeout.tv_sec, max_seconds) * nanoseconds_per_second + timeout.tv_nsec;
  if (get_operation(call) == FUTEX_WAIT) return get_nanoseconds() + time;
  if ((call[2] & FUTEX_CLOCK_REALTIME) == 0) return time;
  const int64_t remaining = time - get_nanoseconds(CLOCK_REALTIME);
  return std::max<int64_t>(get_nanoseconds() + remaining, 0);
}

}  // namespace

void scheduler_t::emulate_futex(guest_thread_t& thread) {
  const system_call_t call = thread.get_system_call();
  const int operation = get_operation(call);
  const bool is_wait = operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET;
  const bool is_wake = operation == FUTEX_WAKE || operation == FUTEX_WAKE_BITSET;
  // A futex with priority inheritance has no emulated waiters, so the kernel can handle it.
  const bool is_inheriting = operation == FUTEX_LOCK_PI || operation == FUTEX_LOCK_PI2 ||
                             operation == FUTEX_TRYLOCK_PI || operation == FUTEX_UNLOCK_PI;
  if ((call[2] & FUTEX_PRIVATE_FLAG) == 0 || is_inheriting)
    return start_host_call(thread, {host_call_t::kind_t::system_call});
  if (!is_wait && !is_wake) return session_.fail(failure_t::unsupported_system_call, call[0]);
  if (get_bitset(call) == 0 || call[1] % 4 != 0) return thread.finish_system_call(-EINVAL);
  if (is_wait) return start_futex_wait(thread);
  thread.finish_system_call(
      wake_futex_waiters(call[1], static_cast<int>(call[3]), get_bitset(call)));
}

void scheduler_t::start_futex_wait(guest_thread_t& thread) {
  const system_call_t call = thread.get_system_call();
  const int64_t deadline = read_deadline(call);
  uint32_t value = 0;
  if (deadline < 0) return thread.finish_system_call(deadline);
  if (!read_guest(call[1], value)) return thread.finish_system_call(-EFAULT);
  if (value != static_cast<uint32_t>(call[3])) return thread.finish_system_call(-EAGAIN);
  thread.schedule->state = thread_state_t::waiting_on_futex;
  thread.schedule->futex_deadline = deadline;
}

// Wakes the threads that have waited longest first. Like the kernel, it wakes one if max_count is
// 0.
int64_t scheduler_t::wake_futex_waiters(uint64_t address, int max_count, uint32_t bitset) {
  int count = 0;
  do {
    guest_thread_t* oldest = nullptr;
    for (guest_thread_t* thread : session_.threads) {
      if (thread->schedule->state == thread_state_t::waiting_on_futex &&
          thread->cpu.registers[rdi] == address &&
          (get_bitset(thread->get_system_call()) & bitset) != 0 &&
          (oldest == nullptr || thread->schedule->replay.clock < oldest->schedule->replay.clock))
        oldest = thread;
    }
    if (oldest == nullptr) break;
    oldest->finish_system_call(0);
    make_runnable(*oldest);
  } while (++count < max_count);
  return count;
}

void scheduler_t::interrupt_futex_wait(guest_thread_t& thread) {
  if (thread.schedule->futex_deadline != no_deadline || !session_.signals.restarts_calls(thread))
    thread.finish_system_call(-EINTR);
  make_runnable(thread);
}

int64_t scheduler_t::expire_futex_waits() {
  const int64_t now = get_nanoseconds();
  int64_t earliest = no_deadline;
  for (guest_thread_t* thread : session_.threads) {
    if (thread->schedule->state != thread_state_t::waiting_on_futex) continue;
    if (thread->schedule->futex_deadline > now) {
      earliest = std::min(earliest, thread->schedule->futex_deadline);
    } else {
      thread->finish_system_call(-ETIMEDOUT);
      make_runnable(*thread);
    }
  }
  return earliest;
}

}  // namespace layerprof::translator
