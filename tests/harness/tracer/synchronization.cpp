// Synchronization and work-sharing constructs. A variant has a data race if and only if its name
// starts with `racy`.

#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

#include <atomic>
#include <barrier>
#include <condition_variable>
#include <latch>
#include <mutex>
#include <semaphore>
#include <shared_mutex>
#include <thread>

#include "cells.hpp"

namespace layerprof {
namespace {

using namespace std::chrono_literals;

struct synchronization_t : cells_t {
  using cells_t::cells_t;

  // Sleeping while the lock is held makes the other threads contend for it.
  template <class Lock, class Unlock>
  void run_exclusively(Lock lock, Unlock unlock) {
    run_in_parallel([&] {
      lock();
      usleep(500);
      ++cells[0];
      unlock();
    });
  }

  // The last thread writes a value that all other threads read.
  template <class Signal, class Wait>
  void run_producer_consumer(Signal signal, Wait wait) {
    run_in_parallel([&] {
      if (get_thread() == get_team_size() - 1) {
        usleep(2000);
        cells[0] = 1;
        signal();
      } else {
        wait();
        cells[1 + get_thread()] = cells[0];
      }
    });
  }

  template <class Wait>
  void run_in_phases(Wait wait) {
    run_in_parallel([&] {
      for (int phase = 0; phase < 4; ++phase) {
        ++cells[(get_thread() + phase) % get_team_size()];
        wait();
      }
    });
  }

  void shared_mutex() {
    std::shared_mutex mutex;
    run_in_parallel([&] {
      for (int round = 0; round < 3; ++round) {
        if (const std::shared_lock reading(mutex); reading) cells[1 + get_thread()] = cells[0];
        const std::scoped_lock writing(mutex);
        ++cells[0];
      }
    });
  }

  void racy_readers() {
    std::shared_mutex mutex;
    run_exclusively([&] { mutex.lock_shared(); }, [&] { mutex.unlock_shared(); });
  }

  void timed_mutex() {
    std::timed_mutex mutex;
    const auto lock = [&] {
      while (!mutex.try_lock_for(get_thread() == 1 ? 1us : 1h)) continue;
    };
    run_exclusively(lock, [&] { mutex.unlock(); });
  }

  void spin_lock() {
    pthread_spinlock_t lock{};
    pthread_spin_init(&lock, 0);
    run_exclusively([&] { pthread_spin_lock(&lock); }, [&] { pthread_spin_unlock(&lock); });
  }

  void posix_semaphore() {
    sem_t semaphore;
    sem_init(&semaphore, 0, 1);
    run_exclusively([&] { sem_wait(&semaphore); }, [&] { sem_post(&semaphore); });
  }

  void semaphore() {
    std::counting_semaphore<> semaphore(0);
    run_producer_consumer([&] { semaphore.release(get_team_size()); },
                          [&] { semaphore.acquire(); });
  }

  void timed_semaphore() {
    std::counting_semaphore<> semaphore(0), never(0);
    const auto acquire = [&] {
      if (never.try_acquire() || never.try_acquire_for(1ms)) std::abort();
      while (!semaphore.try_acquire_for(1h)) continue;
    };
    run_producer_consumer([&] { semaphore.release(get_team_size()); }, acquire);
  }

  void word_wait() {
    std::atomic<int> flag = 0;
    run_producer_consumer([&] { flag = 1, flag.notify_all(); }, [&] { flag.wait(0); });
  }

  void racy_relaxed_wait() {
    std::atomic<int> flag = 0;
    run_producer_consumer([&] { flag = 1, flag.notify_all(); },
                          [&] { flag.wait(0, std::memory_order_relaxed); });
  }

  void latch() {
    std::latch latch(1);
    run_producer_consumer([&] { latch.count_down(); }, [&] { latch.wait(); });
  }

  void atomic_wait() {
    std::atomic<long> flag = 0;
    run_producer_consumer([&] { flag = 1, flag.notify_all(); }, [&] { flag.wait(0); });
  }

  void polling() {
    std::atomic<bool> flag = false;
    const auto poll = [&] {
      while (!flag) std::this_thread::sleep_for(10ms);
    };
    run_producer_consumer([&] { flag = true; }, poll);
  }

  void racy_sleep() {
    run_producer_consumer([] {}, [] { usleep(20'000); });
  }

  void condition() {
    std::mutex mutex;
    std::condition_variable changed;
    bool is_ready = false;
    const auto signal = [&] {
      const std::scoped_lock lock(mutex);
      is_ready = true;
      changed.notify_all();
    };
    run_producer_consumer(signal, [&] {
      std::unique_lock lock(mutex);
      if (get_thread() == 1) changed.wait_for(lock, 1h, [&] { return is_ready; });
      changed.wait(lock, [&] { return is_ready; });
    });
  }

  void barrier() {
    std::barrier barrier(get_team_size());
    run_in_phases([&] { barrier.arrive_and_wait(); });
  }

  void posix_barrier() {
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, nullptr, get_team_size());
    run_in_phases([&] { pthread_barrier_wait(&barrier); });
  }

  void racy_between_barriers() {
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, nullptr, get_team_size());
    run_in_parallel([&] {
      pthread_barrier_wait(&barrier);
      ++cells[0];
      pthread_barrier_wait(&barrier);
    });
  }

  void once() {
    std::once_flag flag;
    run_in_parallel([&] {
      std::call_once(flag, [&] { usleep(500), cells[0] = 1; });
      cells[1 + get_thread()] = cells[0];
    });
  }

  void racy_around_once() {
    std::once_flag flag;
    std::call_once(flag, [] {});
    run_producer_consumer([&] { std::call_once(flag, [] {}); },
                          [&] { usleep(20'000), std::call_once(flag, [] {}); });
  }

  void long_sleep() {
    run_in_parallel([] { usleep(get_thread() == 1 ? 1'300'000 : 0); });
  }

  [[gnu::no_sanitize_thread, gnu::noinline]] static void spin(const volatile bool& flag) {
    while (!flag) continue;
  }

  void hidden_spin() {
    volatile bool flag = false;
    run_producer_consumer([&] { flag = true; }, [&] { spin(flag); });
  }

  void racy_sections() {
#pragma omp parallel sections
    {
#pragma omp section
      cells[0] = 1;
#pragma omp section
      cells[1] = 1;
#pragma omp section
      cells[0] = 2;
    }
  }

  void racy_singles() {
#pragma omp parallel
    {
#pragma omp single nowait
      cells[0] = 1;
#pragma omp single nowait
      cells[1] = cells[0];
    }
  }

  void racy_single_and_master() {
#pragma omp parallel
    {
#pragma omp masked
      cells[0] = 1;
#pragma omp single
      cells[1] = cells[0];
    }
  }

  void racy_far_chunks() {
#pragma omp parallel for schedule(dynamic)
    for (size_t k = 0; k < cells.size() / 64; ++k) ++cells[k == 51 ? 3 : k];
  }

  void racy_guided() {
#pragma omp parallel for schedule(guided)
    for (size_t k = 0; k < cells.size(); ++k) ++cells[k == 4095 ? 0 : k];
  }

  void private_to_the_thread() {
#pragma omp parallel
    {
      thread_local int private_count = 0;
      std::vector<int> allocated(1);
#pragma omp for schedule(dynamic) nowait
      for (int k = 0; k < 50; ++k) cells[get_thread()] += ++private_count + ++allocated[0];
#pragma omp single nowait
      ++cells[get_thread()];
    }
  }

  // The first section waits for the second, so they must run on different threads.
  void sections_that_wait() {
    std::atomic<bool> flag = false;
#pragma omp parallel sections
    {
#pragma omp section
      flag.wait(false);
#pragma omp section
      flag = true, flag.notify_all();
    }
  }

  void team_of_two() {
#pragma omp parallel num_threads(2)
    cells[size_t{1024} * get_thread()] = 1;
  }

  void racy_team_of_three() {
    omp_set_num_threads(3);
    run_in_parallel([&] { cells[get_thread() % 2] = 1; });
  }

  void racy_after_the_first_call() {
    static int calls = 0;
    const bool is_first = calls++ == 0;
    run_in_parallel([&] { cells[is_first ? get_thread() : 0] = 1; });
  }

  void neighbours() {
    run_in_parallel([&] {
      volatile int* cell = &cells[get_thread() / 2 * 1024 + get_thread() % 2];
      for (int round = 0; round < 2000; ++round) *cell = round;
    });
  }
};

#define VARIANT(name) {#name, &synchronization_t::name}

const bool added = add_workload<synchronization_t>("synchronization", {},
                                                   {VARIANT(shared_mutex),
                                                    VARIANT(racy_readers),
                                                    VARIANT(timed_mutex),
                                                    VARIANT(spin_lock),
                                                    VARIANT(posix_semaphore),
                                                    VARIANT(semaphore),
                                                    VARIANT(latch),
                                                    VARIANT(timed_semaphore),
                                                    VARIANT(word_wait),
                                                    VARIANT(racy_relaxed_wait),
                                                    VARIANT(atomic_wait),
                                                    VARIANT(polling),
                                                    VARIANT(racy_sleep),
                                                    VARIANT(condition),
                                                    VARIANT(barrier),
                                                    VARIANT(posix_barrier),
                                                    VARIANT(racy_between_barriers),
                                                    VARIANT(once),
                                                    VARIANT(racy_around_once),
                                                    VARIANT(long_sleep),
                                                    VARIANT(hidden_spin),
                                                    VARIANT(racy_sections),
                                                    VARIANT(racy_singles),
                                                    VARIANT(racy_single_and_master),
                                                    VARIANT(racy_far_chunks),
                                                    VARIANT(racy_guided),
                                                    VARIANT(private_to_the_thread),
                                                    VARIANT(sections_that_wait),
                                                    VARIANT(team_of_two),
                                                    VARIANT(racy_team_of_three),
                                                    VARIANT(racy_after_the_first_call),
                                                    VARIANT(neighbours)});

}  // namespace
}  // namespace layerprof
