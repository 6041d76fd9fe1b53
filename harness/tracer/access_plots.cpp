#include "harness/tracer/access_plots.hpp"

#include <algorithm>
#include <numeric>

namespace layerprof {
namespace {

constexpr size_t max_plotted_tensors = 4;
// The tensor's fraction of the accesses plus its fraction of the misses.
constexpr double min_plot_weight = 0.02;
// Enough accesses to fill an L1 several dozen times, and few enough to resolve in one panel.
constexpr size_t max_window_length = 400'000;

window_t make_window(size_t start) {
  return {start, start + std::min(start / 5, max_window_length)};
}

// Returns time, offset, thread and miss flag of each point, concatenated.
std::vector<size_t> flatten_points(const access_sample_t& sample) {
  std::vector<size_t> numbers;
  for (const plot_point_t& point : sample.points()) {
    numbers.insert(numbers.end(), {point.time, point.offset, point.thread, point.miss ? 1U : 0U});
  }
  return numbers;
}

}  // namespace

access_plots_t::access_plots_t(size_t tensors, std::optional<window_t> window)
    : has_fixed_window_(window.has_value()),
      overview_(tensors),
      misses_(tensors),
      current_close_up_{window.value_or(make_window(1000)), overview_},
      completed_close_up_{{0, 0}, overview_} {}

void access_plots_t::advance_window() {
  close_up_t next{make_window(2 * current_close_up_.window.start),
                  std::vector<access_sample_t>(overview_.size())};
  completed_close_up_ = std::exchange(current_close_up_, std::move(next));
}

// Stack and static data are weighted only by their misses. libgomp's data is only modelled, so it
// is never plotted.
std::vector<size_t> access_plots_t::select_plotted_tensors(const address_map_t& addresses) const {
  double points = 1, misses = 1;
  for (size_t k = 0; k < overview_.size(); ++k) {
    points += static_cast<double>(overview_[k].access_count());
    misses += static_cast<double>(misses_[k]);
  }
  const auto compute_weight = [&](size_t k) {
    const size_t accesses = k == addresses.other_index() ? 0 : overview_[k].access_count();
    return static_cast<double>(accesses) / points + static_cast<double>(misses_[k]) / misses;
  };
  std::vector<size_t> tensors(addresses.other_index() + 1);
  std::iota(tensors.begin(), tensors.end(), 0);
  std::erase_if(tensors, [&](size_t k) { return compute_weight(k) < min_plot_weight; });
  std::ranges::stable_sort(tensors, std::greater(), compute_weight);
  tensors.resize(std::min(tensors.size(), max_plotted_tensors));
  std::ranges::sort(tensors);
  return tensors;
}

void access_plots_t::add_to_reply(const address_map_t& addresses, json& reply) const {
  const close_up_t& close_up = has_fixed_window_ ? current_close_up_ : completed_close_up_;
  reply["window"] = {close_up.window.start, close_up.window.stop};
  reply["plots"] = json::array();
  for (const size_t k : select_plotted_tensors(addresses)) {
    reply["plots"].push_back({{"tensor", addresses.tensors()[k].name},
                              {"whole", flatten_points(overview_[k])},
                              {"close_up", flatten_points(close_up.samples[k])}});
  }
}

}  // namespace layerprof
