#include "layers/shape.hpp"

#include <algorithm>
#include <stdexcept>

namespace layerprof {

shape_t::shape_t(std::span<const size_t> extents) : rank_(extents.size()) {
  if (rank_ == 0 || rank_ > max_rank) {
    throw std::invalid_argument("a tensor has 1 to 4 axes, not " + std::to_string(rank_));
  }
  std::copy(extents.begin(), extents.end(), extents_.begin());
  size_t elements = 1;
  for (const size_t extent : extents) {
    if (extent == 0) throw std::invalid_argument("a tensor of shape " + text() + " is empty");
    if (extent > max_elements / elements) {
      throw std::invalid_argument("a tensor of shape " + text() + " is past the limit of " +
                                  std::to_string(max_elements) + " elements");
    }
    elements *= extent;
  }
  row_size_ = elements / extents_[0];
}

std::string shape_t::text() const {
  std::string text;
  for (const size_t extent : extents()) text += (text.empty() ? "" : ", ") + std::to_string(extent);
  return "(" + text + ")";
}

}  // namespace layerprof
