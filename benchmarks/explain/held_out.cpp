// Written after the rules, some of which were then fixed for scattered_histogram and guarded_store.

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <cstdlib>
#include <map>
#include <mutex>
#include <shared_mutex>
#include <string>
#include <vector>

#include "planted.hpp"

using planted::run_fmas;

KERNEL(three_sections, imbalance, 2, 256) {
#pragma omp parallel sections
  {
#pragma omp section
    y[0] = run_fmas(x[0], 90'000);
#pragma omp section
    y[64] = run_fmas(x[1], 90'000);
#pragma omp section
    y[128] = run_fmas(x[2], 90'000);
  }
}

KERNEL(expensive_even_rows, imbalance, 2, 4096) {
#pragma omp parallel for schedule(static, 1)
  for (size_t row = 0; row < 64; ++row) y[64 * row] = run_fmas(x[row], row % 2 == 0 ? 6000 : 600);
}

KERNEL(sort_between_loops, serial, 2, 16384) {
#pragma omp parallel for
  for (size_t i = 0; i < n; ++i) y[i] = x[i] + 1e-9F * run_fmas(x[i], 10);
  std::sort(y, y + n);
}

KERNEL(chunks_of_one, fork_join, 2, 32768) {
  float sum = 0;
#pragma omp parallel for schedule(dynamic, 1) reduction(+ : sum)
  for (size_t i = 0; i < n; ++i) sum += x[i];
  y[0] = sum;
}

KERNEL(omp_lock_per_update, locks, 2, 4096) {
  omp_lock_t lock;
  omp_init_lock(&lock);
#pragma omp parallel for
  for (size_t i = 0; i < n; ++i) {
    const float term = run_fmas(x[i], 20);
    omp_set_lock(&lock);
    y[0] = run_fmas(y[0] + term, 100);
    omp_unset_lock(&lock);
  }
  omp_destroy_lock(&lock);
}

KERNEL(table_behind_a_shared_mutex, locks, 2, 8192) {
  static std::shared_mutex mutex;
  static std::map<int, float> table;
#pragma omp parallel for
  for (size_t i = 0; i < n; ++i) {
    const std::unique_lock guard(mutex);
    table[static_cast<int>(100 * x[i])] = x[i];
  }
  y[0] = table[0];
}

KERNEL(shared_float_sum, true_sharing, 2, 32768) {
#pragma omp parallel for
  for (size_t i = 0; i < n; ++i) {
#pragma omp atomic
    y[0] += x[i];
  }
}

KERNEL(cyclic_updates, false_sharing, 2, 2048) {
#pragma omp parallel
  for (int pass = 0; pass < 100; ++pass) {
#pragma omp for schedule(static, 1) nowait
    for (size_t i = 0; i < n; ++i) y[i] = 0.5F * y[i] + x[i];
  }
}

KERNEL(maximum_of_a_stream, bandwidth, 1, 1 << 24, WIDE) {
  for (size_t i = 0; i < n; ++i) y[i] = std::max(x[i], 0.F);
}

KERNEL(scattered_histogram, capacity_misses, 1, 1 << 21) {
  for (size_t i = 0; i < 300'000; ++i) y[static_cast<size_t>((x[i] + 1) * 1e6F)] += 1;
}

KERNEL(sixteen_aligned_planes, conflict_misses, 1, 16UL * 2048) {
  for (size_t i = 0; i < 2048; ++i) {
#pragma GCC unroll 1
    for (size_t plane = 0; plane < 16; ++plane) {
      y[plane * 2048 + i] = x[plane * 2048 + i] + 1;
      asm volatile("" ::: "memory");
    }
  }
}

KERNEL(large_temporary, page_faults, 1, 4096) {
  std::vector<float> padded(9 << 20);
  for (size_t i = 0; i < n; ++i) padded[2048 * i] = x[i];
  y[0] = *static_cast<volatile float*>(&padded[2048]);
}

KERNEL(vector_per_item, allocation, 1, 4096) {
  for (size_t i = 0; i + 8 < n; ++i) {
    std::vector<float> window;
    // NOLINTNEXTLINE(performance-inefficient-vector-operation): it is the planted cause
    for (size_t k = 0; k < 8; ++k) window.push_back(x[i + k]);
    y[i] = window[i % 8];
  }
}

KERNEL(compensated_sum, dependency_chain, 1, 2048) {
  double sum = 0;
  double error = 0;
  for (size_t i = 0; i < n; ++i) {
    const double term = x[i] - error;
    const double next = sum + term;
    error = (next - sum) - term;
    sum = next;
  }
  y[0] = static_cast<float>(sum);
}

KERNEL(horner, dependency_chain, 1, 1024, WIDE) {
  for (size_t point = 0; point < 8; ++point) {
    float value = 0;
    for (size_t k = 0; k < n; ++k) value = value * x[point] + x[k];
    y[point] = value;
  }
}

KERNEL(guarded_store, scalar_code, 1, 2048) {
  for (size_t i = 0; i < n; ++i) {
    if (x[i] > -3) y[i] = 1.5F * x[i] * x[i] - 0.25F * x[i] + 2;
  }
}

KERNEL(sse2_filter, narrow_vectors, 1, 2048) {
  for (size_t i = 2; i + 2 < n; ++i) {
    y[i] = 0.1F * (x[i - 2] + x[i + 2]) + 0.2F * (x[i - 1] + x[i + 1]) + 0.4F * x[i];
  }
}

KERNEL(decayed_signal, denormals, 1, 2048) {
  float level = 1e-39F;
  for (size_t i = 0; i < n; ++i) y[i] = level = level * 0.5F / 0.51F + 1e-41F * x[i];
}

KERNEL(dynamic_triangle, none, 2, 4096) {
#pragma omp parallel for schedule(dynamic)
  for (size_t row = 0; row < 64; ++row) y[64 * row] = run_fmas(x[row], 300 * (64 - row));
}

KERNEL(padded_counters, none, 2, 256) {
  alignas(64) static std::array<std::atomic<int>, 64> counts;
#pragma omp parallel for
  for (size_t i = 0; i < n; ++i)
    counts[32UL * (omp_get_thread_num() % 2)] += run_fmas(x[i], 2000) > 0;
  y[0] = static_cast<float>(counts[0]);
}

KERNEL(two_even_phases, none, 2, 256) {
#pragma omp parallel
  {
#pragma omp for
    for (size_t i = 0; i < n; ++i) y[i] = run_fmas(x[i], 1000);
#pragma omp for
    for (size_t i = 0; i < n; ++i) y[i] = run_fmas(y[i], 1000);
  }
}

KERNEL(wide_filter, none, 1, 2048, WIDE) {
  for (size_t i = 2; i + 2 < n; ++i) {
    y[i] = 0.1F * (x[i - 2] + x[i + 2]) + 0.2F * (x[i - 1] + x[i + 1]) + 0.4F * x[i];
  }
}
