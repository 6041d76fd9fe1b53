// Hooks for synchronization other than OpenMP's. Only one traced thread runs at a time, so none may
// block in the OS. Each hook tries the non-blocking operation, and waits in the team's scheduler if
// that fails.

#include <cxxabi.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <condition_variable>
#include <cstring>
#include <map>
#include <mutex>
#include <semaphore>
#include <set>

#include "harness/tracer/hooks.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses)
namespace layerprof {
namespace {

std::chrono::nanoseconds to_duration(const timespec& time) {
  // Clamps very long timeouts, which would overflow.
  constexpr time_t year = time_t{365} * 24 * 3600;
  return std::chrono::seconds(std::clamp(time.tv_sec, -year, year)) +
         std::chrono::nanoseconds(time.tv_nsec);
}

deadline_t deadline_after(const timespec* time) {
  if (time == nullptr) return {};
  return std::chrono::steady_clock::now() + to_duration(*time);
}

deadline_t deadline_at(const timespec* time, clockid_t clock = CLOCK_REALTIME) {
  if (time == nullptr) return {};
  timespec now{};
  clock_gettime(clock, &now);
  const timespec remaining{time->tv_sec - now.tv_sec, time->tv_nsec - now.tv_nsec};
  return deadline_after(&remaining);
}

const deadline_t no_deadline{};
const deadline_t non_blocking{std::chrono::steady_clock::time_point{}};

// Returns a second happens-before key for an object that needs two.
const void* get_secondary_key(const void* object) {
  return static_cast<const char*>(object) + 1;
}

// Calls `try_acquire` until it returns something other than EBUSY or `deadline` expires. Returns an
// errno value.
template <class Object>
int acquire_with_retry(Object* object, int (*try_acquire)(Object*), const deadline_t& deadline) {
  traced_thread_t& traced = *current_thread;
  const void* key = const_cast<std::remove_volatile_t<Object>*>(object);
  traced.team().synchronize(traced);
  int error = 0;
  while ((error = try_acquire(object)) == EBUSY) {
    if (deadline == non_blocking) return EBUSY;
    if (!traced.team().wait(traced, key, deadline)) return ETIMEDOUT;
  }
  if (error == 0) traced.team().acquire(traced, key);
  return error;
}

void wake_waiters(const void* object) {
  if (traced_thread_t* traced = current_thread) traced->team().wake(*traced, object);
}

void release_and_wake(const volatile void* object) {
  const void* key = const_cast<const void*>(object);
  wake_waiters(key);
  if (traced_thread_t* traced = current_thread) traced->team().release(*traced, key);
}

// Readers are not ordered with each other, so they release the lock's secondary key, which only
// writers acquire.
std::set<const pthread_rwlock_t*> held_for_writing;

int lock_for_writing(pthread_rwlock_t* lock, const deadline_t& deadline) {
  const int error = acquire_with_retry(lock, pthread_rwlock_trywrlock, deadline);
  if (error != 0) return error;
  current_thread->team().acquire(*current_thread, get_secondary_key(lock));
  held_for_writing.insert(lock);
  return 0;
}

int lock_for_reading(pthread_rwlock_t* lock, const deadline_t& deadline) {
  return acquire_with_retry(lock, pthread_rwlock_tryrdlock, deadline);
}

int lock_mutex(pthread_mutex_t* mutex, const deadline_t& deadline) {
  return acquire_with_retry(mutex, pthread_mutex_trylock, deadline);
}

using wait_args_t = std::__detail::__wait_args_base;
using wait_result_t = std::__detail::__wait_result_type;

// `args._M_obj` is the object itself, or a proxy counter if the object has another size. The result
// carries no value, so the caller reloads the object in instrumented code.
wait_result_t wait_for_change(const void* object, const wait_args_t& args, deadline_t deadline) {
  traced_thread_t& traced = *current_thread;
  if (args & std::__detail::__wait_flags::__spin_only) deadline = non_blocking;
  traced.team().synchronize(traced);
  wait_result_t result{};
  while (!result._M_timeout && std::memcmp(args._M_obj, &args._M_old, args._M_obj_size) == 0) {
    result._M_timeout = !traced.team().wait(traced, object, deadline);
  }
  return result;
}

int fail_with_errno(int error) {
  errno = error;
  return -1;
}

int acquire_semaphore(sem_t* semaphore, const deadline_t& deadline) {
  const auto try_acquire = [](sem_t* object) { return sem_trywait(object) == 0 ? 0 : EBUSY; };
  const int error = acquire_with_retry(semaphore, +try_acquire, deadline);
  return error == 0 ? 0 : fail_with_errno(error == EBUSY ? EAGAIN : error);
}

// The mutex orders accesses; the condition variable does not.
int wait_for_condition(const void* condition, pthread_mutex_t* mutex, const deadline_t& deadline) {
  release_and_wake(mutex);
  pthread_mutex_unlock(mutex);
  const bool woken = current_thread->team().wait(*current_thread, condition, deadline);
  lock_mutex(mutex, no_deadline);
  return woken ? 0 : ETIMEDOUT;
}

int sleep_until(const deadline_t& deadline) {
  current_thread->team().wait(*current_thread, nullptr, deadline);
  return 0;
}

int sleep_for(const timespec& time) {
  return sleep_until(deadline_after(&time));
}

struct barrier_t {
  size_t threads = 0, arrivals = 0;
};

barrier_t& get_barrier_state(const pthread_barrier_t* barrier) {
  static std::mutex mutex;  // untraced threads also initialize barriers
  static std::map<const pthread_barrier_t*, barrier_t> barriers;
  const std::scoped_lock lock(mutex);
  return barriers[barrier];
}

int wait_at_barrier(pthread_barrier_t* barrier) {
  traced_thread_t& traced = *current_thread;
  team_t& team = traced.team();
  team.synchronize(traced);
  barrier_t& state = get_barrier_state(barrier);
  // Phases alternate between two keys, because a thread may arrive again before another has left.
  const void* phase =
      state.arrivals / state.threads % 2 == 0 ? barrier : get_secondary_key(barrier);
  team.release(traced, phase);
  const bool is_last = ++state.arrivals % state.threads == 0;
  if (is_last) {
    team.wake(traced, phase);
  } else {
    team.wait(traced, phase, no_deadline);
  }
  team.acquire(traced, phase);
  return is_last ? PTHREAD_BARRIER_SERIAL_THREAD : 0;
}

// Serializes attempts at a one-time initialization. Only the thread that runs it creates a
// happens-before edge to the others.
void begin_once(const void* flag) {
  if (traced_thread_t* traced = current_thread) {
    traced->team().wait_for_lock(*traced, flag);
    traced->team().acquire_lock(*traced, flag);
  }
}

void end_once(const void* flag, bool has_run) {
  if (traced_thread_t* traced = current_thread) traced->team().release_lock(*traced, flag, has_run);
}

}  // namespace

// On an untraced thread, each hook calls the real function.
#define TRACED_HOOK(hook, real, parameters, arguments, ...)          \
  HOOK int hook parameters {                                         \
    return current_thread == nullptr ? real arguments : __VA_ARGS__; \
  }
#define UNTIMED_HOOK(hook, real, T, ...) \
  TRACED_HOOK(hook, real, (T * object), (object), __VA_ARGS__)
#define TIMED_HOOK(hook, real, T, function)                                   \
  TRACED_HOOK(hook, real, (T * object, const timespec* time), (object, time), \
              function(object, deadline_at(time)))
#define CLOCKED_HOOK(hook, real, T, function)                                  \
  TRACED_HOOK(hook, real, (T * object, clockid_t clock, const timespec* time), \
              (object, clock, time), function(object, deadline_at(time, clock)))
#define RELEASE_HOOK(hook, real, T, function) \
  HOOK int hook(T* object) {                  \
    function(object);                         \
    return real(object);                      \
  }

// clang-format off
UNTIMED_HOOK(__wrap_pthread_mutex_lock, pthread_mutex_lock, pthread_mutex_t, lock_mutex(object, no_deadline))
UNTIMED_HOOK(__wrap_pthread_mutex_trylock, pthread_mutex_trylock, pthread_mutex_t, lock_mutex(object, non_blocking))
TIMED_HOOK(__wrap_pthread_mutex_timedlock, pthread_mutex_timedlock, pthread_mutex_t, lock_mutex)
CLOCKED_HOOK(__wrap_pthread_mutex_clocklock, pthread_mutex_clocklock, pthread_mutex_t, lock_mutex)
RELEASE_HOOK(__wrap_pthread_mutex_unlock, pthread_mutex_unlock, pthread_mutex_t, release_and_wake)

UNTIMED_HOOK(__wrap_pthread_spin_lock, pthread_spin_lock, pthread_spinlock_t, acquire_with_retry(object, pthread_spin_trylock, no_deadline))
UNTIMED_HOOK(__wrap_pthread_spin_trylock, pthread_spin_trylock, pthread_spinlock_t, acquire_with_retry(object, pthread_spin_trylock, non_blocking))
RELEASE_HOOK(__wrap_pthread_spin_unlock, pthread_spin_unlock, pthread_spinlock_t, release_and_wake)

UNTIMED_HOOK(__wrap_pthread_rwlock_rdlock, pthread_rwlock_rdlock, pthread_rwlock_t, lock_for_reading(object, no_deadline))
UNTIMED_HOOK(__wrap_pthread_rwlock_tryrdlock, pthread_rwlock_tryrdlock, pthread_rwlock_t, lock_for_reading(object, non_blocking))
TIMED_HOOK(__wrap_pthread_rwlock_timedrdlock, pthread_rwlock_timedrdlock, pthread_rwlock_t, lock_for_reading)
CLOCKED_HOOK(__wrap_pthread_rwlock_clockrdlock, pthread_rwlock_clockrdlock, pthread_rwlock_t, lock_for_reading)
UNTIMED_HOOK(__wrap_pthread_rwlock_wrlock, pthread_rwlock_wrlock, pthread_rwlock_t, lock_for_writing(object, no_deadline))
UNTIMED_HOOK(__wrap_pthread_rwlock_trywrlock, pthread_rwlock_trywrlock, pthread_rwlock_t, lock_for_writing(object, non_blocking))
TIMED_HOOK(__wrap_pthread_rwlock_timedwrlock, pthread_rwlock_timedwrlock, pthread_rwlock_t, lock_for_writing)
CLOCKED_HOOK(__wrap_pthread_rwlock_clockwrlock, pthread_rwlock_clockwrlock, pthread_rwlock_t, lock_for_writing)

UNTIMED_HOOK(__wrap_sem_wait, sem_wait, sem_t, acquire_semaphore(object, no_deadline))
UNTIMED_HOOK(__wrap_sem_trywait, sem_trywait, sem_t, acquire_semaphore(object, non_blocking))
TIMED_HOOK(__wrap_sem_timedwait, sem_timedwait, sem_t, acquire_semaphore)
CLOCKED_HOOK(__wrap_sem_clockwait, sem_clockwait, sem_t, acquire_semaphore)
RELEASE_HOOK(__wrap_sem_post, sem_post, sem_t, release_and_wake)

TRACED_HOOK(__wrap_pthread_cond_wait, pthread_cond_wait, (pthread_cond_t* condition, pthread_mutex_t* mutex),
       (condition, mutex), wait_for_condition(condition, mutex, no_deadline))
TRACED_HOOK(__wrap_pthread_cond_timedwait, pthread_cond_timedwait, (pthread_cond_t* condition, pthread_mutex_t* mutex, const timespec* time),
       (condition, mutex, time), wait_for_condition(condition, mutex, deadline_at(time)))
TRACED_HOOK(__wrap_pthread_cond_clockwait, pthread_cond_clockwait, (pthread_cond_t* condition, pthread_mutex_t* mutex, clockid_t clock, const timespec* time),
       (condition, mutex, clock, time), wait_for_condition(condition, mutex, deadline_at(time, clock)))
RELEASE_HOOK(__wrap_pthread_cond_signal, pthread_cond_signal, pthread_cond_t, wake_waiters)
RELEASE_HOOK(__wrap_pthread_cond_broadcast, pthread_cond_broadcast, pthread_cond_t, wake_waiters)

UNTIMED_HOOK(__wrap_pthread_barrier_wait, pthread_barrier_wait, pthread_barrier_t, wait_at_barrier(object))

TRACED_HOOK(__wrap_sleep, static_cast<int>(sleep(seconds)), (unsigned seconds), , sleep_for({seconds, 0}))
TRACED_HOOK(__wrap_usleep, usleep, (useconds_t micros), (micros), sleep_for({0, 1000L * micros}))
TRACED_HOOK(__wrap_nanosleep, nanosleep, (const timespec* time, timespec* remaining), (time, remaining), sleep_for(*time))
TRACED_HOOK(__wrap_clock_nanosleep, clock_nanosleep, (clockid_t clock, int flags, const timespec* time, timespec* remaining),
       (clock, flags, time, remaining), sleep_until(flags == TIMER_ABSTIME ? deadline_at(time, clock) : deadline_after(time)))
// clang-format on

HOOK int __wrap_pthread_rwlock_unlock(pthread_rwlock_t* lock) {
  if (traced_thread_t* traced = current_thread) {
    wake_waiters(lock);
    traced->team().release(*traced,
                           held_for_writing.erase(lock) != 0 ? lock : get_secondary_key(lock));
  }
  return pthread_rwlock_unlock(lock);
}

HOOK int __wrap_pthread_barrier_init(pthread_barrier_t* barrier,
                                     const pthread_barrierattr_t* attributes, unsigned threads) {
  get_barrier_state(barrier) = {threads};
  return pthread_barrier_init(barrier, attributes, threads);
}

// std::condition_variable calls pthreads from inside libstdc++, where --wrap does not reach.
HOOK void __wrap__ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE(
    std::condition_variable* condition, std::unique_lock<std::mutex>& lock) {
  __wrap_pthread_cond_wait(condition->native_handle(), lock.mutex()->native_handle());
}

HOOK void __wrap__ZNSt18condition_variable10notify_oneEv(std::condition_variable* condition) {
  __wrap_pthread_cond_signal(condition->native_handle());
}

HOOK void __wrap__ZNSt18condition_variable10notify_allEv(std::condition_variable* condition) {
  __wrap_pthread_cond_broadcast(condition->native_handle());
}

HOOK int __wrap_pthread_once(pthread_once_t* flag, void (*initialize)()) {
  begin_once(flag);
  const pthread_once_t previous_state = *flag;
  try {
    pthread_once(flag, initialize);
  } catch (...) {
    end_once(flag, true);
    throw;
  }
  end_once(flag, *flag != previous_state);
  return 0;
}

// The initialization guard of a function-local static variable.
HOOK int __wrap___cxa_guard_acquire(abi::__guard* guard) {
  begin_once(guard);
  const int must_initialize = abi::__cxa_guard_acquire(guard);
  if (must_initialize == 0) end_once(guard, false);
  return must_initialize;
}

HOOK void __wrap___cxa_guard_release(abi::__guard* guard) {
  end_once(guard, true);
  abi::__cxa_guard_release(guard);
}

HOOK void __wrap___cxa_guard_abort(abi::__guard* guard) {
  end_once(guard, true);
  abi::__cxa_guard_abort(guard);
}

// std::barrier, std::latch, semaphores and atomic waits order accesses with atomics, which
// access_hooks.cpp handles. They block and wake through these libstdc++ functions.
HOOK wait_result_t __wrap__ZNSt8__detail11__wait_implEPKvRNS_16__wait_args_baseE(
    const void* object, wait_args_t& args) {
  if (current_thread == nullptr) return std::__detail::__wait_impl(object, args);
  return wait_for_change(object, args, no_deadline);
}

HOOK wait_result_t
__wrap__ZNSt8__detail17__wait_until_implEPKvRNS_16__wait_args_baseERKNSt6chrono8durationIlSt5ratioILl1ELl1000000000EEEE(
    const void* object, wait_args_t& args, const std::chrono::nanoseconds& time) {
  if (current_thread == nullptr) return std::__detail::__wait_until_impl(object, args, time);
  return wait_for_change(object, args, std::chrono::steady_clock::time_point(time));
}

HOOK void __wrap__ZNSt8__detail13__notify_implEPKvbRKNS_16__wait_args_baseE(
    const void* object, bool all, const wait_args_t& args) {
  std::__detail::__notify_impl(object, all, args);
  wake_waiters(object);
}

// A kernel may call futex directly, as those waits do when an older GCC compiles them.
HOOK long __wrap_syscall(long number, int* word, long operation, long value, const timespec* time,
                         long second_word, long bitset) {
  traced_thread_t* traced = current_thread;
  if (traced != nullptr && number != SYS_gettid) {
    team_t& team = traced->team();
    const int command = number == SYS_futex ? static_cast<int>(operation) & FUTEX_CMD_MASK : -1;
    if (command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET) {
      team.synchronize(*traced);
      if (*word != static_cast<int>(value)) return fail_with_errno(EAGAIN);
      const bool is_real_time = (operation & FUTEX_CLOCK_REALTIME) != 0;
      const deadline_t deadline =
          command == FUTEX_WAIT
              ? deadline_after(time)
              : deadline_at(time, is_real_time ? CLOCK_REALTIME : CLOCK_MONOTONIC);
      return team.wait(*traced, word, deadline) ? 0 : fail_with_errno(ETIMEDOUT);
    }
    if (command != FUTEX_WAKE && command != FUTEX_WAKE_BITSET)
      team.stop_thread(*traced, make_unsupported_reason("system call " + std::to_string(number)));
    wake_waiters(word);
  }
  return syscall(number, word, operation, value, time, second_word, bitset);
}

}  // namespace layerprof
// NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses)
