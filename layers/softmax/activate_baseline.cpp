// Serial. Subtracting the maximum leaves the result unchanged, and prevents overflow in exp.

#include <algorithm>
#include <cmath>

#include "layers/softmax/softmax_layer.hpp"

namespace layerprof {
namespace {

template <class T>
void activate(softmax_layer_t<T>& layer) {
  const size_t classes = layer.classes();
  for (size_t b = 0; b < layer.batch(); ++b) {
    const T largest = *std::max_element(layer.in.row(b), layer.in.row(b) + classes);
    T sum = 0;
    for (size_t i = 0; i < classes; ++i)
      sum += layer.out(b, i) = std::exp(layer.in(b, i) - largest);
    for (size_t i = 0; i < classes; ++i) layer.out(b, i) /= sum;
  }
}

const bool added = add_variant<softmax_layer_t>(function_t::activate, "baseline",
                                                [](auto& layer) { activate(layer); });

}  // namespace
}  // namespace layerprof
