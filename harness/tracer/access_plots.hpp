#pragma once

#include <optional>

#include "harness/tracer/access_sample.hpp"
#include "harness/tracer/address_map.hpp"
#include "harness/worker/protocol.hpp"

namespace layerprof {

// The time range of a close-up, measured in accesses by all threads.
struct window_t {
  size_t start, stop;
};

// Samples each tensor's accesses for two plots: an overview of the call and a close-up. If no
// window is given, close-ups start at doubling times and the last complete one is reported, which
// is near the middle of the call.
class access_plots_t {
 public:
  access_plots_t(size_t tensors, std::optional<window_t> window);

  void add(size_t tensor, const plot_point_t& point) {
    overview_[tensor].add(point);
    misses_[tensor] += point.miss ? 1 : 0;
    if (point.time < current_close_up_.window.start) return;
    if (point.time < current_close_up_.window.stop)
      return current_close_up_.samples[tensor].add(point);
    if (!has_fixed_window_) advance_window();
  }

  void add_to_reply(const address_map_t& addresses, json& reply) const;

 private:
  struct close_up_t {
    window_t window;
    std::vector<access_sample_t> samples;
  };

  void advance_window();
  std::vector<size_t> select_plotted_tensors(const address_map_t& addresses) const;

  bool has_fixed_window_;
  std::vector<access_sample_t> overview_;
  std::vector<size_t> misses_;
  close_up_t current_close_up_, completed_close_up_;
};

}  // namespace layerprof
