// Each variant doubles an array with tasks. It aborts if they ran in an order that OpenMP forbids.

#include <omp.h>

#include <cstdlib>
#include <vector>

#include "harness/workloads/add_workload.hpp"

namespace layerprof {
namespace {

constexpr long n = 1 << 16, chunk_size = 1 << 10;

class tasks_t : public workload_t {
 public:
  explicit tasks_t(const settings_t& /*settings*/) {}
  work_t work() override { return {.memory = 2 * n * sizeof(double)}; }

  void set_up() override {
    in_.assign(n, 1.5);
    out_.resize(n);
  }

  std::vector<buffer_t> buffers() override {
    return {{"in", use_t::read, in_}, {"out", use_t::write, out_}};
  }

  void flat() {
    finished_ = 0;
#pragma omp parallel
    {
#pragma omp single
      for (long first = 0; first < n; first += chunk_size) {
#pragma omp task
        fill(first, chunk_size);
      }
      require(finished_ == n);
    }
  }

  void recursive() {
#pragma omp parallel
#pragma omp single nowait
    require(split(0, n) == n);
  }

  void looped() {
    finished_ = 0;
#pragma omp parallel
#pragma omp single
    {
#pragma omp taskloop num_tasks(13)
      for (long k = n / 2 - 64; k >= 0; k -= 64) fill(k, 64);
      require(finished_ == n / 2);
      const auto end = static_cast<unsigned long long>(in_.size());
#pragma omp taskloop grainsize(30)
      for (unsigned long long k = end / 2; k < end; k += 64) fill(static_cast<long>(k), 64);
      require(finished_ == n);
    }
  }

  // Four chains, each of whose tasks must follow the one before.
  void chained() {
    long next[4] = {};
#pragma omp parallel
#pragma omp single
    for (long k = 0; k < n / chunk_size; ++k) {
#pragma omp task depend(inout : next[k / 16]) shared(next)
      {
        require(next[k / 16] == k % 16);
        fill(k * chunk_size, chunk_size);
        ++next[k / 16];
      }
    }
  }

  void reduced() {
    long sum = 0;
#pragma omp parallel
#pragma omp single
#pragma omp taskloop reduction(+ : sum)
    for (long first = 0; first < n; first += chunk_size) sum += fill(first, chunk_size);
    require(sum == n);
  }

 private:
  static void require(bool condition) {
    if (!condition) std::abort();
  }

  long fill(long first, long count) {
    for (long k = first; k < first + count; ++k) out_[k] = 2 * in_[k];
#pragma omp atomic
    finished_ += count;
    return count;
  }

  long split(long first, long count) {
    if (count == chunk_size) return fill(first, count);
    long left = 0, right = 0;
#pragma omp task shared(left) final(count <= 4 * chunk_size)
    left = split(first, count / 2);
#pragma omp task shared(right)
    right = split(first + count / 2, count / 2);
#pragma omp taskwait
    return left + right;
  }

  std::vector<double> in_, out_;
  long finished_ = 0;
};

const bool added = add_workload<tasks_t>("tasks", {},
                                         {{"flat", &tasks_t::flat},
                                          {"recursive", &tasks_t::recursive},
                                          {"looped", &tasks_t::looped},
                                          {"chained", &tasks_t::chained},
                                          {"reduced", &tasks_t::reduced}});

}  // namespace
}  // namespace layerprof
