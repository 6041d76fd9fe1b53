// 0/1 knapsack by dynamic programming. Row k holds the best profit from the first k objects at each
// capacity. It depends only on the previous row, so threads partition the capacities.

#include "harness/workloads/add_workload.hpp"
#include "objects.hpp"

namespace layerprof {
namespace {

class knapsack_t : public workload_t {
 public:
  explicit knapsack_t(const settings_t& settings)
      : objects_(objects_reader_t(settings.text("objects")).read()),
        count_(objects_.weights.size()),
        width_(objects_.capacity + 1) {}

  work_t work() override {
    const double row = static_cast<double>(width_) * sizeof(profit_t);
    const auto count = static_cast<double>(count_);
    // On a GPU each object is a separate launch, which must read one row and write another.
    const double rows = on_gpu() ? 2 * count : keeps_table() ? count + 1 : 2;
    return {.memory = (count + 3) * row,
            .items = count * static_cast<double>(width_),
            .bytes = rows * row};
  }

  void set_up() override {
    table_ = tensor_t<profit_t>({count_ + 1, width_});
    rows_ = tensor_t<profit_t>({2, width_});
    chosen_.resize(count_);
  }

  std::vector<buffer_t> buffers() override {
    const use_t with_table = keeps_table() ? use_t::write : use_t::scratch;
    return {{"weights", use_t::read, objects_.weights},
            {"profits", use_t::read, objects_.profits},
            {"table", with_table, table_},
            {"chosen", with_table, chosen_},
            {"rows", use_t::scratch, rows_},
            {"best", use_t::write, best_}};
  }

  std::string check() override {
    if (!keeps_table()) return "";
    size_t weight = 0;
    profit_t profit = 0;
    for (size_t k = 0; k < count_; ++k) {
      if (chosen_[k] == 0) continue;
      weight += objects_.weights[k];
      profit += objects_.profits[k];
    }
    if (weight > objects_.capacity) return "the chosen objects do not fit";
    return profit == best_[0] ? "" : "the chosen objects do not give the best profit";
  }

  void baseline() {
    fill(table_);
    backtrack();
  }

  void table() {
#pragma omp parallel
    fill(table_);
    backtrack();
  }

  // Finds the best profit, but not which objects give it.
  void two_rows() {
#pragma omp parallel
    fill(rows_);
  }

 private:
  bool keeps_table() const { return impl != "two_rows" && !on_gpu(); }
  bool on_gpu() const { return impl.starts_with("gpu"); }

  // Inside a parallel region the team divides each loop, with a barrier at the end of each row.
  void fill(const tensor_t<profit_t>& rows) {
    const size_t row_count = rows.shape()[0];
    profit_t* row = rows.row(0);
#pragma omp for
    for (size_t c = 0; c < width_; ++c) row[c] = 0;

    for (size_t k = 0; k < count_; ++k) {
      const profit_t* previous_row = row;
      row = rows.row((k + 1) % row_count);
      const size_t weight = std::min<size_t>(objects_.weights[k], width_);
      const profit_t profit = objects_.profits[k];
      // Two loops, because a comparison of c with weight would prevent vectorization.
#pragma omp for nowait
      for (size_t c = 0; c < weight; ++c) row[c] = previous_row[c];
#pragma omp for
      for (size_t c = weight; c < width_; ++c) {
        row[c] = std::max(previous_row[c], previous_row[c - weight] + profit);
      }
    }
#pragma omp masked
    best_[0] = row[width_ - 1];
  }

  // An object was chosen if its row has a higher profit than the previous row.
  void backtrack() {
    size_t remaining_capacity = objects_.capacity;
    for (size_t k = count_; k-- > 0;) {
      chosen_[k] = table_(k + 1, remaining_capacity) != table_(k, remaining_capacity) ? 1 : 0;
      if (chosen_[k] != 0) remaining_capacity -= objects_.weights[k];
    }
  }

  objects_t objects_;
  size_t count_, width_;
  tensor_t<profit_t> table_, rows_;
  std::vector<std::uint8_t> chosen_;
  std::vector<profit_t> best_{0};
};

const bool added = add_workload<knapsack_t>("knapsack", {"objects"},
                                            {{"baseline", &knapsack_t::baseline},
                                             {"table", &knapsack_t::table},
                                             {"two_rows", &knapsack_t::two_rows}});

}  // namespace
}  // namespace layerprof
