#pragma once

#include <array>
#include <cstddef>
#include <initializer_list>
#include <span>
#include <string>

namespace layerprof {

using std::size_t;

// The extents of a tensor with up to four axes, outermost first. Images are (batch, y, x, z).
class shape_t {
 public:
  static constexpr size_t max_rank = 4;
  static constexpr size_t max_elements = size_t{1} << 36;

  shape_t() = default;
  // Throws std::invalid_argument if an extent is zero, or if max_rank or max_elements is exceeded.
  explicit shape_t(std::span<const size_t> extents);
  shape_t(std::initializer_list<size_t> extents) : shape_t(std::span(extents)) {}

  std::span<const size_t> extents() const { return {extents_.data(), rank_}; }
  size_t rank() const { return rank_; }
  size_t operator[](size_t axis) const { return extents_[axis]; }
  // The total number of elements.
  size_t size() const { return extents_[0] * row_size_; }
  // The number of elements per index of the outermost axis.
  size_t row_size() const { return row_size_; }
  // The extents in the form "(4, 256)".
  std::string text() const;

  bool operator==(const shape_t&) const = default;

 private:
  std::array<size_t, max_rank> extents_{};
  size_t rank_ = 0;
  size_t row_size_ = 0;
};

}  // namespace layerprof
