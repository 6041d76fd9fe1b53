#include "layers/simd/team.hpp"

namespace layerprof {

grid_t choose_grid(size_t count, const dimension_t& rows, const dimension_t& columns) {
  grid_t best{rows, columns, count, 1};
  for (size_t row_parts = count - 1; row_parts >= 1; --row_parts) {
    const grid_t grid{rows, columns, row_parts, count / row_parts};
    if (grid.size() == count && grid.get_cost() < best.get_cost()) best = grid;
  }
  return best;
}

grid_t choose_task_grid(size_t team_size, size_t cycles, const dimension_t& rows,
                        const dimension_t& columns) {
  const grid_t coarse = choose_grid(team_size, rows, columns);
  for (size_t tasks = std::min(max_tasks_per_thread, cycles / team_size / min_task_cycles);
       tasks > 1; --tasks) {
    const grid_t fine = choose_grid(team_size * tasks, rows, columns);
    if (100 * tasks * fine.get_cost() <= (100 + max_task_overhead_percent) * coarse.get_cost())
      return fine;
  }
  return coarse;
}

}  // namespace layerprof
