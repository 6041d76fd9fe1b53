// Workloads whose results are difficult to compare. Each variant's name describes its behavior.

#include <algorithm>
#include <bit>
#include <numbers>
#include <numeric>
#include <utility>

#include "harness/workloads/add_workload.hpp"
#include "layers/fc/fc_layer.hpp"
#include "layers/softmax/softmax_layer.hpp"

namespace layerprof {
namespace {

template <class In, class Out, size_t Inputs, size_t Outputs, size_t Terms = 1>
struct arrays_t : workload_t {
  std::vector<In> in;
  std::vector<Out> out;

  explicit arrays_t(const settings_t& /*settings*/) {}
  work_t work() override { return {.terms = Terms}; }
  void set_up() override {
    in.resize(Inputs);
    out.resize(Outputs);
    for (size_t k = 0; k < Inputs; ++k) in[k] = make_input(static_cast<double>(k));
  }
  std::vector<buffer_t> buffers() override {
    return {{"in", use_t::read, in}, {"out", use_t::write, out}};
  }
  virtual double make_input(double k) const { return k + 1; }
};

struct state_t : arrays_t<double, double, 500, 500> {
  using arrays_t::arrays_t;
  std::vector<double> roots = std::vector<double>(500);

  void compute_via_scratch(size_t recomputed_count) {
    for (size_t k = 0; k < recomputed_count; ++k) roots[k] = std::sqrt(in[k]);
    std::ranges::copy(roots, out.begin());
  }
  void baseline() { compute_via_scratch(in.size()); }
  void half_of_scratch() { compute_via_scratch(in.size() / 2); }
  void cached() {
    static bool is_cached = false;
    compute_via_scratch(std::exchange(is_cached, true) ? 0 : in.size());
  }
  void uncleared() {
    static std::vector<double> sums(in.size());
    for (size_t k = 0; k < in.size(); ++k) out[k] = sums[k] += std::sqrt(in[k]);
  }
  void queue() {
    for (static size_t next = 0; next < in.size(); ++next) out[next] = std::sqrt(in[next]);
  }
};

// The last element is `far`, like the distance of an unreachable graph node.
struct distances_t : arrays_t<double, double, 500, 500> {
  double far;

  explicit distances_t(const settings_t& settings)
      : arrays_t(settings), far(std::stod(settings.text("far"))) {}
  void baseline() {
    for (size_t k = 0; k < in.size(); ++k) out[k] = in[k] / 10;
    out.back() = far;
  }
  void rounded() {
    for (size_t k = 0; k < in.size(); ++k) out[k] = in[k] * 0.1;
    out.back() = far;
  }
  void one_off() {
    baseline();
    out[3] += 1e-6;
  }
  void near() {
    baseline();
    out.back() = 1;
  }
};

struct prefix_t : arrays_t<float, float, 100'000, 100'000, 100'000> {
  using arrays_t::arrays_t;

  double make_input(double k) const override { return k * k; }
  void baseline() { std::inclusive_scan(in.begin(), in.end(), out.begin(), std::plus(), 0.0); }
  void in_float() { std::inclusive_scan(in.begin(), in.end(), out.begin()); }
  void small_ones_lost() {
    baseline();
    std::fill_n(out.begin(), 1000, 0.0F);
  }
};

// One period of a sine, whose computed sum consists only of rounding error.
struct cancelling_t : arrays_t<double, double, 10'000, 1, 10'000> {
  using arrays_t::arrays_t;

  double make_input(double k) const override { return std::sin(std::numbers::pi * k / 5000); }
  void baseline() { out[0] = std::accumulate(in.begin(), in.end(), 0.0); }
  void backwards() { out[0] = std::accumulate(in.rbegin(), in.rend(), 0.0); }
  void last_dropped() { out[0] = std::accumulate(in.begin(), in.end() - 1, 0.0); }
};

// The inputs are integer labels stored as floating-point values.
struct labels_t : arrays_t<float, float, 500, 500> {
  using arrays_t::arrays_t;

  void baseline() {
    for (size_t k = 0; k < in.size(); ++k) out[k] = in[k] == 7 ? 0.3F : 0;
  }
  void no_match() { std::ranges::fill(out, 0); }
};

struct bf16_t : arrays_t<float, std::uint16_t, 500, 500> {
  using arrays_t::arrays_t;

  void convert(std::uint32_t bias) {
    for (size_t k = 0; k < in.size(); ++k) {
      out[k] = (std::bit_cast<std::uint32_t>(in[k] / 7) + bias) >> 16;
    }
  }
  void baseline() { convert(0x8000); }
  void truncated() { convert(0); }
  void three_units_off() { convert(0x38000); }
};

struct partial_t : arrays_t<float, float, 500, 500> {
  using arrays_t::arrays_t;

  void baseline() { std::copy_n(in.begin(), 300, out.begin()); }
  void same_part() { baseline(); }
  void less() { std::copy_n(in.begin(), 299, out.begin()); }
  void more() { std::copy_n(in.begin(), 301, out.begin()); }
};

struct unlisted_t : arrays_t<double, double, 5000, 1> {
  using arrays_t::arrays_t;

  std::vector<buffer_t> buffers() override { return {{"in", use_t::read, in}}; }
  void baseline() { out[0] = std::accumulate(in.begin(), in.end(), 0.0); }
  void nothing() {}
};

const std::array added = {
    add_workload<state_t>("state", {},
                          {{"baseline", &state_t::baseline},
                           {"half_of_scratch", &state_t::half_of_scratch},
                           {"cached", &state_t::cached},
                           {"uncleared", &state_t::uncleared},
                           {"queue", &state_t::queue}}),
    add_workload<distances_t>("distances", {"far"},
                              {{"baseline", &distances_t::baseline},
                               {"rounded", &distances_t::rounded},
                               {"one_off", &distances_t::one_off},
                               {"near", &distances_t::near}}),
    add_workload<prefix_t>("prefix", {},
                           {{"baseline", &prefix_t::baseline},
                            {"in_float", &prefix_t::in_float},
                            {"small_ones_lost", &prefix_t::small_ones_lost}}),
    add_workload<cancelling_t>("cancelling", {},
                               {{"baseline", &cancelling_t::baseline},
                                {"backwards", &cancelling_t::backwards},
                                {"last_dropped", &cancelling_t::last_dropped}}),
    add_workload<labels_t>("labels", {},
                           {{"baseline", &labels_t::baseline}, {"no_match", &labels_t::no_match}}),
    add_workload<bf16_t>("bf16", {},
                         {{"baseline", &bf16_t::baseline},
                          {"truncated", &bf16_t::truncated},
                          {"three_units_off", &bf16_t::three_units_off}}),
    add_workload<partial_t>("partial", {},
                            {{"baseline", &partial_t::baseline},
                             {"same_part", &partial_t::same_part},
                             {"less", &partial_t::less},
                             {"more", &partial_t::more}}),
    add_workload<unlisted_t>(
        "unlisted", {}, {{"baseline", &unlisted_t::baseline}, {"nothing", &unlisted_t::nothing}}),
    add_variant<fc_layer_t>(function_t::calc_grads, "empty", [](auto&) {}),
    add_variant<softmax_layer_t>(function_t::calc_grads, "aborts", [](auto&) { std::abort(); }),
};

}  // namespace
}  // namespace layerprof
