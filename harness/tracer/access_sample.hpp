#pragma once

#include <cstdint>
#include <vector>

#include "harness/memory/access.hpp"

namespace layerprof {

struct plot_point_t {
  size_t time, offset;
  unsigned thread;
  bool miss;
};

// A bounded, uniform sample of a tensor's accesses. It selects by a hash of the access index,
// because taking every n-th access would alias with the kernel's loops.
class access_sample_t {
 public:
  void add(const plot_point_t& point) {
    const std::uint64_t hash = hash_index(++access_count_);
    if (hash > threshold_) return;
    points_.push_back(point);
    hashes_.push_back(hash);
    if (points_.size() == max_points) halve_sample();
  }

  const std::vector<plot_point_t>& points() const { return points_; }
  size_t access_count() const { return access_count_; }

 private:
  static constexpr size_t max_points = 48'000;

  static std::uint64_t hash_index(std::uint64_t number) {
    constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    number *= golden_ratio;
    return (number ^ number >> 32) * golden_ratio;
  }

  void halve_sample() {
    threshold_ /= 2;
    size_t retained_count = 0;
    for (size_t k = 0; k < points_.size(); ++k) {
      if (hashes_[k] > threshold_) continue;
      points_[retained_count] = points_[k];
      hashes_[retained_count++] = hashes_[k];
    }
    points_.resize(retained_count);
    hashes_.resize(retained_count);
  }

  std::vector<plot_point_t> points_;
  std::vector<std::uint64_t> hashes_;
  std::uint64_t access_count_ = 0, threshold_ = ~std::uint64_t{0};
};

}  // namespace layerprof
