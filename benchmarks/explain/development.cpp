// The development set: the kernels that were used while writing the diagnosis rules.

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdlib>
#include <list>
#include <mutex>
#include <thread>

#include "planted.hpp"

using planted::run_fmas;

KERNEL(triangle, imbalance, 2, 256) {
#pragma omp parallel for
  for (size_t i = 0; i < n; ++i) y[i] = run_fmas(x[i], 8 * i);
}

KERNEL(second_loop_uneven, imbalance, 2, 256) {
#pragma omp parallel for
  for (size_t i = 0; i < n; ++i) y[i] = run_fmas(x[i], 500);
#pragma omp parallel for
  for (size_t i = 0; i < n; ++i) y[i] = run_fmas(y[i], i < n / 2 ? 1000 : 10);
}

KERNEL(one_large_task, imbalance, 2, 256) {
#pragma omp parallel
#pragma omp single
  for (size_t i = 0; i < 8; ++i) {
#pragma omp task
    y[16 * i] = run_fmas(x[i], i == 0 ? 200'000 : 4'000);
  }
}

KERNEL(serial_prologue, serial, 2, 256) {
  const float scale = run_fmas(x[0], 150'000);
#pragma omp parallel for
  for (size_t i = 0; i < n; ++i) y[i] = run_fmas(scale * x[i], 400);
}

KERNEL(no_region, serial, 2, 256) {
  for (size_t i = 0; i < n; ++i) y[i] = run_fmas(x[i], 1000);
}

KERNEL(region_per_row, fork_join, 2, 256) {
  for (size_t row = 0; row < 300; ++row) {
#pragma omp parallel for
    for (size_t i = 0; i < 2; ++i) y[64 * i] = run_fmas(x[row % n], 40);
  }
}

KERNEL(barrier_per_step, fork_join, 2, 256) {
#pragma omp parallel
  for (size_t step = 0; step < 1000; ++step) {
#pragma omp for
    for (size_t i = 0; i < 2; ++i) y[64 * i] = run_fmas(x[step % n], 20);
  }
}

KERNEL(critical_section, locks, 2, 256) {
#pragma omp parallel for
  for (size_t i = 0; i < n; ++i) {
#pragma omp critical
    y[0] += run_fmas(x[i], 1000);
  }
}

KERNEL(mutex_per_item, locks, 2, 8192) {
  static std::mutex mutex;
#pragma omp parallel for
  for (size_t i = 0; i < n; ++i) {
    const std::lock_guard guard(mutex);
    y[0] += run_fmas(x[i], 20);
  }
}

KERNEL(libc_rand, locks, 2, 16384) {
#pragma omp parallel for
  for (size_t i = 0; i < n; ++i) y[i] = x[i] * static_cast<float>(rand());
}

KERNEL(atomic_counter, atomics, 2, 65536) {
  std::atomic<long> positive = 0;
#pragma omp parallel for
  for (size_t i = 0; i < n; ++i) positive += x[i] > 0;
  y[0] = static_cast<float>(positive);
}

KERNEL(libc_drand48, true_sharing, 2, 65536) {
#pragma omp parallel for
  for (size_t i = 0; i < n; ++i) y[i] = x[i] * static_cast<float>(drand48());
}

KERNEL(neighbouring_counters, false_sharing, 2, 65536) {
  alignas(64) static std::atomic<long> counts[8];
#pragma omp parallel for
  for (size_t i = 0; i < n; ++i) counts[omp_get_thread_num() % 8] += x[i] > 0;
  y[0] = static_cast<float>(counts[0]);
}

KERNEL(interleaved_bins, false_sharing, 2, 131072) {
  alignas(64) static int bins[64][2];
#pragma omp parallel
  {
    const int thread = omp_get_thread_num() % 2;
#pragma omp for
    for (size_t i = 0; i < n; ++i) ++bins[static_cast<int>(31 * x[i] + 32)][thread];
  }
  y[0] = static_cast<float>(bins[0][0]);
}

KERNEL(repeated_table, extra_instructions, 2, 256) {
#pragma omp parallel
  {
    const float scale = run_fmas(x[0], 150'000);
#pragma omp for
    for (size_t i = 0; i < n; ++i) y[i] = run_fmas(scale * x[i], 200);
  }
}

KERNEL(scale_from_memory, bandwidth, 1, 1 << 23, WIDE) {
  for (size_t i = 0; i < n; ++i) y[i] = 2 * x[i];
}

KERNEL(axpy_from_memory, bandwidth, 2, 1 << 23) {
#pragma omp parallel for
  for (size_t i = 0; i < n; ++i) y[i] = 0.5F * y[i] + x[i];
}

KERNEL(column_walk, capacity_misses, 1, 1500UL * 1500) {
  for (size_t column = 0; column < 300; ++column) {
    for (size_t row = 0; row < 1500; ++row) y[row * 1500 + column] = 2 * x[row * 1500 + column];
    asm volatile("" ::: "memory");  // prevents loop interchange
  }
}

KERNEL(random_lookup, capacity_misses, 1, 1 << 22) {
  for (size_t i = 0; i < 200'000; ++i) y[i] = x[i * 2654435761U % (1 << 22)];
}

KERNEL(power_of_two_rows, conflict_misses, 1, 64UL * 1024) {
  for (size_t column = 0; column < 1024; ++column) {
    for (size_t row = 0; row < n / 1024; ++row) y[column * 64 + row] = x[row * 1024 + column];
  }
}

KERNEL(fresh_scratch, page_faults, 1, 4096) {
  constexpr size_t floats = 10 << 20;  // above the mmap threshold of malloc
  auto* volatile scratch = static_cast<float*>(std::malloc(floats * sizeof(float)));
  for (size_t i = 0; i < 1000; ++i) scratch[i * 1024] = x[i];
  y[0] = scratch[1024];
  std::free(scratch);
}

KERNEL(list_nodes, allocation, 1, 16384) {
  const std::list<float> nodes(x, x + n);
  y[0] = nodes.back();
}

KERNEL(dot_product, dependency_chain, 1, 2048) {
  float sum = 0;
  for (size_t i = 0; i < n; ++i) sum += x[i] * x[i];
  y[0] = sum;
}

KERNEL(recursive_filter, dependency_chain, 1, 2048) {
  float state = 0;
  for (size_t i = 0; i < n; ++i) y[i] = state = 0.9F * state + x[i];
}

KERNEL(string_hash, dependency_chain, 1, 2048) {
  const auto* bytes = reinterpret_cast<const unsigned char*>(x);
  size_t hash = 14695981039346656037U;
  for (size_t i = 0; i < 4 * n; ++i) hash = (hash ^ bytes[i]) * 1099511628211U;
  y[0] = static_cast<float>(hash);
}

KERNEL(unvectorized_polynomial, scalar_code, 1, 2048, [[gnu::optimize("no-tree-vectorize")]]) {
  for (size_t i = 0; i < n; ++i) y[i] = ((x[i] * 0.2F + 0.3F) * x[i] + 0.5F) * x[i] + 1;
}

KERNEL(early_exit, scalar_code, 1, 2048) {
  for (size_t i = 0; i < n; ++i) {
    if (x[i] > 2) break;
    y[i] = x[i] * x[i] + 3 * x[i];
  }
}

KERNEL(sse2_polynomial, narrow_vectors, 1, 2048) {
  for (size_t i = 0; i < n; ++i) y[i] = ((x[i] * 0.2F + 0.3F) * x[i] + 0.5F) * x[i] + 1;
}

KERNEL(tiny_ratios, denormals, 1, 1024, WIDE) {
  for (size_t i = 0; i < n; ++i) y[i] = x[i] * 1e-39F / (x[i] + 2) * 0.9F * 0.8F * 0.7F;
}

KERNEL(exponentials, library_call, 1, 2048) {
  for (size_t i = 0; i < n; ++i) y[i] = std::tanh(x[i]);
}

KERNEL(even_loop, none, 2, 256) {
#pragma omp parallel for
  for (size_t i = 0; i < n; ++i) y[i] = run_fmas(x[i], 2000);
}

KERNEL(even_tasks, none, 2, 1024) {
#pragma omp parallel
#pragma omp single
#pragma omp taskloop grainsize(16)
  for (size_t i = 0; i < n; ++i) y[i] = run_fmas(x[i], 1000);
}

KERNEL(one_merge_under_a_lock, none, 2, 256) {
#pragma omp parallel
  {
    float sum = 0;
#pragma omp for nowait
    for (size_t i = 0; i < n; ++i) sum += run_fmas(x[i], 2000);
#pragma omp critical
    y[0] = sum;
  }
}

KERNEL(wide_polynomial, none, 1, 2048, WIDE) {
  for (size_t i = 0; i < n; ++i) y[i] = ((x[i] * 0.2F + 0.3F) * x[i] + 0.5F) * x[i] + 1;
}
