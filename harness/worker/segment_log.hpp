#pragma once

// A call can divide itself into segments, such as the modules and operators of a PyTorch model.
// At each boundary, the log reads a meter and adds the difference to the segment that has ended.

#include <algorithm>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "harness/worker/protocol.hpp"

namespace layerprof {

struct segment_label_t {
  int scope;         // the index of a module
  std::string name;  // of an operator; empty for the module's own code
  bool is_backward;

  auto operator<=>(const segment_label_t&) const = default;
};

// Only the thread that makes the call uses the log.
class segment_log_t {
 public:
  // Writes the current totals of the metered quantities.
  using meter_t = std::function<void(std::span<double>)>;

  static constexpr int no_segment = -1;  // for the marking code's own work, which is discarded

  // Returns the index of the segment with `label`, which is added if it is new.
  int intern_segment(const segment_label_t& label) {
    const auto [entry, is_new] = indices_.try_emplace(label, labels_.size());
    if (is_new) labels_.push_back(label);
    return entry->second;
  }
  const segment_label_t& get_label(int segment) const { return labels_.at(segment); }

  // Records the calls that follow, until finish(). `meter` writes `width` values.
  void start(size_t width, meter_t meter) {
    width_ = width;
    meter_ = std::move(meter);
    calls_.clear();
  }

  void begin_call() {
    segments_.clear();
    readings_.clear();
  }

  // Ends the current segment, and begins `segment`.
  void mark(int segment) {
    if (!meter_) return;
    segments_.push_back(segment);
    readings_.resize(readings_.size() + width_);
    meter_(std::span(readings_).last(width_));
  }

  void end_call() {
    mark(no_segment);
    if (!meter_) return;
    totals_t& totals = calls_.emplace_back();
    for_each_span([&](int segment, const std::vector<double>& differences) {
      std::vector<double>& sums = totals.try_emplace(segment, width_).first->second;
      std::ranges::transform(sums, differences, sums.begin(), std::plus());
    });
  }

  // Returns the `labels`, the totals by segment of each of the `calls`, and the last call's
  // `spans` in order. Each total and each span is [segment, values].
  json finish() {
    json reply = {{"labels", json::array()}, {"calls", calls_}, {"spans", json::array()}};
    for (const auto& [scope, name, is_backward] : labels_)
      reply["labels"].push_back({scope, name, is_backward});
    for_each_span([&](int segment, const std::vector<double>& differences) {
      reply["spans"].push_back({segment, differences});
    });
    stop();
    return reply;
  }

  void stop() { meter_ = nullptr; }

 private:
  using totals_t = std::map<int, std::vector<double>>;

  void for_each_span(const std::function<void(int, const std::vector<double>&)>& visit) const {
    std::vector<double> differences(width_);
    for (size_t index = 0; index + 1 < segments_.size(); ++index) {
      const auto start = std::span(readings_).subspan(index * width_);
      std::ranges::transform(start.subspan(width_, width_), start, differences.begin(),
                             std::minus());
      if (segments_[index] != no_segment) visit(segments_[index], differences);
    }
  }

  std::map<segment_label_t, int> indices_;
  std::vector<segment_label_t> labels_;
  meter_t meter_;
  size_t width_ = 0;
  std::vector<int> segments_;     // of the current call, in order
  std::vector<double> readings_;  // `width_` values for each of `segments_`
  std::vector<totals_t> calls_;
};

inline segment_log_t& get_segment_log() {
  static segment_log_t log;
  return log;
}

}  // namespace layerprof
