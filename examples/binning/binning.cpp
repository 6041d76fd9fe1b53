// Counts the particles in each cell of a square grid. Any particle may fall in any cell, so
// threads that partition the particles must synchronize their updates of the counts.

#include <omp.h>

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <stdexcept>

#include "harness/workloads/add_workload.hpp"
#include "layers/range.hpp"

namespace layerprof {
namespace {

class binning_t : public workload_t {
 public:
  explicit binning_t(const settings_t& settings)
      : count_(settings.positive("particles", 200'000)),
        side_(settings.positive("side", 8)),
        cells_(side_ * side_) {
    if (side_ > UINT16_MAX) throw std::invalid_argument("side exceeds the limit of 65,535");
  }

  work_t work() override {
    const auto count = static_cast<double>(count_), cells = static_cast<double>(cells_);
    return {.memory = count * (2 * sizeof(double) + sizeof(cell_t)) +
                      cells * (sizeof(size_t) + sizeof(omp_lock_t)),
            .items = count};
  }

  void set_up() override {
    x_.resize(count_);
    y_.resize(count_);
    fill_uniform(x_.data(), count_, 1, 0.5);
    fill_uniform(y_.data(), count_, 2, 0.5);
    grid_ = tensor_t<size_t>({side_, side_});
    keys_.resize(count_);
    locks_.resize(cells_);
    for (omp_lock_t& lock : locks_) omp_init_lock(&lock);
  }

  std::vector<buffer_t> buffers() override {
    return {{"x", use_t::read, x_},
            {"y", use_t::read, y_},
            {"grid", use_t::write, grid_},
            {"keys", use_t::scratch, keys_}};
  }

  std::string check() override {
    const size_t total = std::reduce(grid_.data(), grid_.data() + cells_);
    return total == count_ ? "" : "the cells hold " + std::to_string(total) + " particles";
  }

  void baseline() {
    grid_.clear();
    for (size_t p = 0; p < count_; ++p) ++grid_[find_cell(p)];
  }

  void one_lock() {
    grid_.clear();
#pragma omp parallel for
    for (size_t p = 0; p < count_; ++p) {
      const cell_t cell = find_cell(p);
#pragma omp critical
      ++grid_[cell];
    }
  }

  void cell_locks() {
    grid_.clear();
#pragma omp parallel for
    for (size_t p = 0; p < count_; ++p) {
      const cell_t cell = find_cell(p);
      omp_set_lock(&locks_[cell]);
      ++grid_[cell];
      omp_unset_lock(&locks_[cell]);
    }
  }

  // A private count for each thread, but adjacent to the other threads' counts of the same cell.
  void interleaved() {
    const tensor_t<size_t> counts({cells_, static_cast<size_t>(omp_get_max_threads())});
#pragma omp parallel
    {
      const size_t thread = omp_get_thread_num();
#pragma omp for
      for (size_t p = 0; p < count_; ++p) ++counts(find_cell(p), thread);
    }
    for (size_t c = 0; c < cells_; ++c) grid_[c] = std::reduce(counts.row(c), counts.row(c + 1));
  }

  void private_grids() {
    grid_.clear();
#pragma omp parallel
    {
      const tensor_t<size_t> private_grid({cells_});
#pragma omp for nowait
      for (size_t p = 0; p < count_; ++p) ++private_grid[find_cell(p)];
#pragma omp critical
      for (size_t c = 0; c < cells_; ++c) grid_[c] += private_grid[c];
    }
  }

  // Each thread sorts its range by cell. Then one thread per cell searches every sorted range.
  void sorted() {
#pragma omp parallel
    {
      const size_t threads = omp_get_num_threads();
      const range_t range = all(count_).part(omp_get_thread_num(), threads);
      cell_t* keys = keys_.data();
      for (size_t p = range.begin; p < range.end; ++p) keys[p] = find_cell(p);
      std::sort(keys + range.begin, keys + range.end);
#pragma omp barrier
#pragma omp for
      for (size_t c = 0; c < cells_; ++c) {
        size_t cell_total = 0;
        for (size_t thread = 0; thread < threads; ++thread) {
          const range_t thread_range = all(count_).part(thread, threads);
          const auto [first, last] =
              std::equal_range(keys + thread_range.begin, keys + thread_range.end, c);
          cell_total += last - first;
        }
        grid_[c] = cell_total;
      }
    }
  }

 private:
  using cell_t = std::uint32_t;

  // Returns the cell of particle `p`. Coordinates are between -0.5 and 0.5.
  cell_t find_cell(size_t p) const {
    const auto side = static_cast<cell_t>(side_);
    const auto index = [&](double position) {
      return std::min(side - 1, static_cast<cell_t>((position + 0.5) * side));
    };
    return index(y_[p]) * side + index(x_[p]);
  }

  size_t count_, side_, cells_;
  std::vector<double> x_, y_;
  tensor_t<size_t> grid_;
  std::vector<cell_t> keys_;
  std::vector<omp_lock_t> locks_;
};

const bool added = add_workload<binning_t>("binning", {"particles", "side"},
                                           {{"baseline", &binning_t::baseline},
                                            {"one_lock", &binning_t::one_lock},
                                            {"cell_locks", &binning_t::cell_locks},
                                            {"interleaved", &binning_t::interleaved},
                                            {"private_grids", &binning_t::private_grids},
                                            {"sorted", &binning_t::sorted}});

}  // namespace
}  // namespace layerprof
