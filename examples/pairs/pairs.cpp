// Counts the pairs of points in the unit square that lie within epsilon of each other.

#include <cmath>
#include <stdexcept>

#include "harness/workloads/add_workload.hpp"

namespace layerprof {
namespace {

class pairs_t : public workload_t {
 public:
  explicit pairs_t(const settings_t& settings)
      : count_(settings.positive("points", 4000)), epsilon_(settings.number("epsilon", 0.05)) {
    if (!(epsilon_ >= 0)) throw std::invalid_argument("epsilon must be 0 or more");
  }

  work_t work() override {
    const auto count = static_cast<double>(count_);
    const double pairs = count * (count - 1) / 2;
    return {.memory = 2 * count * sizeof(double), .flops = 5 * pairs, .items = pairs};
  }

  void set_up() override {
    x_.resize(count_);
    y_.resize(count_);
    fill_uniform(x_.data(), count_, 1, 0.5);
    fill_uniform(y_.data(), count_, 2, 0.5);
  }

  std::vector<buffer_t> buffers() override {
    return {{"x", use_t::read, x_}, {"y", use_t::read, y_}, {"pairs", use_t::write, pairs_}};
  }

  // Brute force: every point against every point, itself included.
  void baseline() {
    size_t neighbour_count = 0;
    for (size_t i = 0; i < count_; ++i) {
      for (size_t j = 0; j < count_; ++j)
        neighbour_count += std::sqrt(squared_distance(i, j)) <= epsilon_;
    }
    pairs_[0] = (neighbour_count - count_) / 2;
  }

  // No square root, and parallel over the first point.
  void squared() {
    size_t neighbour_count = 0;
#pragma omp parallel for reduction(+ : neighbour_count)
    for (size_t i = 0; i < count_; ++i) neighbour_count += count_neighbours(i, 0);
    pairs_[0] = (neighbour_count - count_) / 2;
  }

  // Each pair once. The work per iteration falls from all other points to none.
  void half() {
    size_t neighbour_count = 0;
#pragma omp parallel for reduction(+ : neighbour_count) schedule(runtime)
    for (size_t i = 0; i < count_; ++i) neighbour_count += count_neighbours(i, i + 1);
    pairs_[0] = neighbour_count;
  }

 private:
  // Not inlined, so that the two variants run the same code and differ only in the pairs visited.
  [[gnu::noinline]] size_t count_neighbours(size_t i, size_t first) const {
    const double limit = epsilon_ * epsilon_;
    size_t neighbour_count = 0;
    for (size_t j = first; j < count_; ++j) neighbour_count += squared_distance(i, j) <= limit;
    return neighbour_count;
  }

  double squared_distance(size_t i, size_t j) const {
    const double dx = x_[i] - x_[j], dy = y_[i] - y_[j];
    return dx * dx + dy * dy;
  }

  size_t count_;
  double epsilon_;
  std::vector<double> x_, y_;
  std::vector<size_t> pairs_{0};
};

const bool added = add_workload<pairs_t>("pairs", {"points", "epsilon"},
                                         {{"baseline", &pairs_t::baseline},
                                          {"squared", &pairs_t::squared},
                                          {"half", &pairs_t::half, {"schedule"}}});

}  // namespace
}  // namespace layerprof
