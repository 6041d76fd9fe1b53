#pragma once

#include <omp.h>

#include "layers/simd/block_sizes.hpp"

namespace layerprof {

// One dimension of a rectangular iteration space.
struct dimension_t {
  size_t count;
  size_t unit = 1;      // partition boundaries are multiples of this
  size_t overhead = 0;  // the fixed cost of a part, in the units of `count`
};

// A 2-D partition of an iteration space.
struct grid_t {
  dimension_t rows, columns;
  size_t row_parts, column_parts;

  size_t size() const { return row_parts * column_parts; }

  block_t get_block(size_t index) const {
    return {all(rows.count).part(index % row_parts, row_parts, rows.unit),
            all(columns.count).part(index / row_parts, column_parts, columns.unit)};
  }

  // The cost of the largest block.
  size_t get_cost() const {
    const auto length = [](const dimension_t& dimension, size_t parts) {
      return divide_up(divide_up(dimension.count, dimension.unit), parts) * dimension.unit +
             dimension.overhead;
    };
    return length(rows, row_parts) * length(columns, column_parts);
  }
};

// Returns the partition into `count` blocks with the lowest cost.
grid_t choose_grid(size_t count, const dimension_t& rows, const dimension_t& columns);

// Returns the finest partition whose overhead is small, with at least one block for each thread.
grid_t choose_task_grid(size_t team_size, size_t cycles, const dimension_t& rows,
                        const dimension_t& columns);

// A thread's index within its team.
struct member_t {
  size_t index = 0, team_size = 1;

  // Returns this thread's part of [0, count), split at multiples of `unit`.
  range_t part(size_t count, size_t unit = 1) const {
    return all(count).part(index, team_size, unit);
  }

  // Returns this thread's block in the 2-D partition that minimizes the cost of the largest block.
  block_t block(const dimension_t& rows, const dimension_t& columns) const {
    return choose_grid(team_size, rows, columns).get_block(index);
  }

  void barrier() const {
    if (team_size == 1) return;
#pragma omp barrier
  }
};

// Estimates the cycles that one core needs to move `elements` within its caches.
template <class T>
size_t estimate_move_cycles(size_t elements) {
  return elements * sizeof(T) / 32;
}

// Estimates the cycles that one core needs to multiply (rows, depth) by (depth, columns).
template <class T>
size_t estimate_multiply_cycles(size_t rows, size_t depth, size_t columns) {
  return estimate_move_cycles<T>(depth * round_up(columns, line_elements<T>)) * (rows + 4) / 4;
}

inline size_t choose_team_size(size_t cycles) {
  return cycles < min_parallel_cycles ? 1 : omp_get_max_threads();
}

// Calls work(member) on each of choose_team_size(cycles) threads. A single thread does not open a
// parallel region, because even a region of one thread ends with a system call.
template <class Work>
void parallel(size_t cycles, const Work& work) {
  if (choose_team_size(cycles) == 1) return work(member_t{});
#pragma omp parallel
  work(member_t{static_cast<size_t>(omp_get_thread_num()),
                static_cast<size_t>(omp_get_num_threads())});
}

// Calls work(block) on the blocks of a 2-D partition. Long work has several blocks per thread,
// which are scheduled dynamically: a core that shares its units with another hardware thread can be
// half as fast as the others. The blocks do not depend on the schedule, so neither do the results.
template <class Work>
void parallel_blocks(size_t cycles, const dimension_t& rows, const dimension_t& columns,
                     const Work& work) {
  const size_t team_size = choose_team_size(cycles);
  if (team_size == 1) return work(block_t{all(rows.count), all(columns.count)});
  const grid_t grid = choose_task_grid(team_size, cycles, rows, columns);
  const auto run_task = [&](size_t index) {
    if (const block_t block = grid.get_block(index); !block.empty()) work(block);
  };
  if (grid.size() == team_size) {
#pragma omp parallel for schedule(static)
    for (size_t index = 0; index < team_size; ++index) run_task(index);
  } else {
    const size_t count = grid.size();
#pragma omp parallel for schedule(dynamic)
    for (size_t index = 0; index < count; ++index) run_task(index);
  }
}

// Calls work(range) on each thread's part of `count` elements. `tensors` is the number of arrays
// accessed per element, for the cost estimate.
template <class T, class Work>
void parallel_for(size_t count, size_t tensors, const Work& work) {
  parallel(estimate_move_cycles<T>(count * tensors),
           [&](member_t member) { work(member.part(count, line_elements<T>)); });
}

}  // namespace layerprof
