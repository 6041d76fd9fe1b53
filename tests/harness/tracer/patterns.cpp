// A workload whose variants each use one OpenMP construct or one access pattern. All store the sum
// of `in` in total[0]. A comment with a variant's name marks the line that its finding must report.

#include <omp.h>
#include <sys/mman.h>

#include <atomic>
#include <mutex>
#include <thread>

#include "harness/workloads/add_workload.hpp"

namespace layerprof {
namespace {

struct patterns_t : workload_t {
  size_t n;
  tensor_t<double> in, total, parts;

  explicit patterns_t(const settings_t& settings) : n(settings.positive("n", 4096)) {}

  work_t work() override { return {.memory = 8 * static_cast<double>(n)}; }

  void set_up() override {
    in = tensor_t<double>({n});
    total = tensor_t<double>({1});
    parts = tensor_t<double>({size_t{64} * 8});
    std::fill_n(in.data(), n, 1.0);
  }

  std::vector<buffer_t> buffers() override {
    return {
        {"in", use_t::read, in}, {"total", use_t::write, total}, {"parts", use_t::scratch, parts}};
  }

  static size_t get_thread() { return omp_get_thread_num(); }

  // Returns the sum of the calling thread's slice of `in`. Call it inside a parallel region.
  double sum_thread_slice() const {
    double sum = 0;
#pragma omp for nowait
    for (size_t k = 0; k < n; ++k) sum += in[k];
    return sum;
  }

  double sum_parts() const {
    double sum = 0;
    for (int t = 0; t < omp_get_num_threads(); ++t) sum += parts[t];
    return sum;
  }

  template <class Merge>
  void merge_sums(Merge merge) {
    total[0] = 0;
#pragma omp parallel
    merge(sum_thread_slice());
  }

  void serial() { total[0] = sum_thread_slice(); }

  void three_passes() {
    for (int pass = 0; pass < 3; ++pass) {
      serial();
      std::atomic_signal_fence(std::memory_order_seq_cst);  // so that the compiler keeps each pass
    }
  }

  // Reads `in` as a matrix with 4 KiB rows, so that each column maps to one L1 set.
  void by_columns() {
    const volatile double* rows = in.data();
    double sum = 0;
    for (size_t column = 0; column < 512; ++column) {
      for (size_t k = column; k < n; k += 512) sum += rows[k];
    }
    total[0] = sum;
  }

  void critical() {
    merge_sums([&](double sum) {
#pragma omp critical
      total[0] += sum;
    });
  }

  void named_critical() {
    merge_sums([&](double sum) {
#pragma omp critical(merge)
      total[0] += sum;
    });
  }

  void atomic() {
    total[0] = 0;
#pragma omp parallel for
    for (size_t k = 0; k < n; ++k) {
#pragma omp atomic
      total[0] += in[k];
    }
  }

  void reduction() {
    double sum = 0;
#pragma omp parallel for reduction(+ : sum) schedule(runtime)
    for (size_t k = 0; k < n; ++k) sum += in[k];
    total[0] = sum;
  }

  void array_reduction() {
    double sums[2] = {};
#pragma omp parallel for reduction(+ : sums[ : 2])
    for (size_t k = 0; k < n; ++k) sums[k % 2] += in[k];
    total[0] = sums[0] + sums[1];
  }

  void dynamic() {
    double sum = 0;
#pragma omp parallel for reduction(+ : sum) schedule(dynamic, 100)
    for (size_t k = 0; k < n; ++k) sum += in[k];
    total[0] = sum;
  }

  void barrier() {
#pragma omp parallel
    {
      parts[get_thread()] = sum_thread_slice();
#pragma omp barrier
#pragma omp masked
      total[0] = sum_parts();
    }
  }

  void single() {
#pragma omp parallel
    {
#pragma omp single
      total[0] = 0;
      const double sum = sum_thread_slice();
#pragma omp atomic
      total[0] += sum;
    }
  }

  void sections() {
#pragma omp parallel sections
    {
#pragma omp section
      parts[0] = in[0] * static_cast<double>(n - 1);
#pragma omp section
      parts[1] = in[1];
    }
    total[0] = parts[0] + parts[1];
  }

  void lock() {
    omp_lock_t lock;
    omp_init_lock(&lock);
    merge_sums([&](double sum) {
      if (get_thread() % 2 == 0) {
        omp_set_lock(&lock);
      } else {
        while (omp_test_lock(&lock) == 0) continue;
      }
      total[0] += sum;
      omp_unset_lock(&lock);
    });
    omp_destroy_lock(&lock);
  }

  void nest_lock() {
    omp_nest_lock_t lock;
    omp_init_nest_lock(&lock);
    merge_sums([&](double sum) {
      omp_set_nest_lock(&lock);
      omp_set_nest_lock(&lock);
      omp_unset_nest_lock(&lock);
      total[0] += sum;
      omp_unset_nest_lock(&lock);
    });
    omp_destroy_nest_lock(&lock);
  }

  void mutex() {
    std::mutex mutex;
    merge_sums([&](double sum) {
      const std::scoped_lock guard(mutex);
      total[0] += sum;
    });
  }

  void take_turns() {
    std::atomic<size_t> turn = 0;
    merge_sums([&](double sum) {
      while (turn.load(std::memory_order_acquire) != get_thread()) std::this_thread::yield();
      total[0] += sum;
      turn.store(get_thread() + 1, std::memory_order_release);
    });
  }

  // One thread may be allocated an address that another has just freed.
  void recycled_memory() {
    merge_sums([&](double sum) {
      for (int round = 0; round < 20; ++round) {
        const std::vector<double> heap(100 + 1000 * round, sum);
        void* page = mmap(nullptr, 4096, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        *static_cast<double*>(page) = heap.back();
        munmap(page, 4096);
      }
#pragma omp atomic
      total[0] += sum;
    });
  }

  void write_with_spacing(size_t spacing) {
    merge_sums([&](double sum) {
      volatile double* slot = &parts[get_thread() * spacing];
      for (int round = 0; round < 2000; ++round) *slot = sum;  // packed
#pragma omp atomic
      total[0] += *slot;
    });
  }
  void packed() { write_with_spacing(1); }
  void padded() { write_with_spacing(8); }

  void unguarded() {
    merge_sums([&](double sum) { total[0] += sum; });  // unguarded
  }

  void two_locks() {
    merge_sums([&](double sum) {
      static std::array<std::mutex, 2> locks;
      const std::scoped_lock guard(locks[get_thread() % 2]);
      total[0] += sum;  // two_locks
    });
  }

  void no_barrier() {
#pragma omp parallel
    {
      parts[get_thread()] = sum_thread_slice();  // no_barrier
#pragma omp masked
      total[0] = sum_parts();
    }
  }

  void read_beside_atomic() {
    merge_sums([&](double sum) {
      parts[get_thread()] = *static_cast<volatile double*>(total.data());  // read_beside_atomic
#pragma omp atomic
      total[0] += sum;
    });
  }

  void no_reduction() {
    double sum = 0;
#pragma omp parallel for
    for (size_t k = 0; k < n; ++k) sum += in[k];  // no_reduction
    total[0] = sum;
  }

  void tasks() {
#pragma omp parallel
#pragma omp single
#pragma omp task
    total[0] = static_cast<double>(n);
  }

  void ordered() {
    total[0] = 0;
#pragma omp parallel for ordered schedule(guided)
    for (size_t k = 0; k < n; ++k) {
#pragma omp ordered
      total[0] += in[k];
    }
  }

  void std_thread() {
    std::thread([&] { serial(); }).join();
  }

  void flushes() {
    size_t turn = 0;
    merge_sums([&](double sum) {
      for (size_t current_turn = ~size_t{0}; current_turn != get_thread();
           std::this_thread::yield()) {
#pragma omp atomic read
        current_turn = turn;
      }
#pragma omp flush
      total[0] += sum;
#pragma omp flush
#pragma omp atomic write
      turn = get_thread() + 1;
    });
  }
};

#define VARIANT(name) {#name, &patterns_t::name}

const bool added = add_workload<patterns_t>(
    "patterns", {"n"},
    {VARIANT(serial),          VARIANT(three_passes),
     VARIANT(critical),        VARIANT(named_critical),
     VARIANT(atomic),          {"reduction", &patterns_t::reduction, {"schedule"}},
     VARIANT(array_reduction), VARIANT(dynamic),
     VARIANT(barrier),         VARIANT(single),
     VARIANT(sections),        VARIANT(lock),
     VARIANT(nest_lock),       VARIANT(mutex),
     VARIANT(take_turns),      VARIANT(recycled_memory),
     VARIANT(packed),          VARIANT(padded),
     VARIANT(unguarded),       VARIANT(two_locks),
     VARIANT(no_barrier),      VARIANT(read_beside_atomic),
     VARIANT(no_reduction),    VARIANT(tasks),
     VARIANT(ordered),         VARIANT(std_thread),
     VARIANT(flushes),         VARIANT(by_columns)});

}  // namespace
}  // namespace layerprof
