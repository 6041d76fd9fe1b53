#include "layers/loss.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace layerprof {
namespace {

template <class T>
double squared_error(const tensor_t<T>& values, const tensor_t<T>& targets, tensor_t<T>& grads) {
  const T slope = 2 / static_cast<T>(values.size());
  double total = 0;
  for (size_t k = 0; k < values.size(); ++k) {
    const T error = values[k] - targets[k];
    total += error * error;
    grads[k] = slope * error;
  }
  return total / static_cast<double>(values.size());
}

template <class T>
double cross_entropy(const tensor_t<T>& values, const tensor_t<T>& targets, tensor_t<T>& grads) {
  const size_t batch = values.shape()[0], classes = values.shape().row_size();
  double total = 0;
  for (size_t b = 0; b < batch; ++b) {
    const T largest = *std::max_element(values.row(b), values.row(b) + classes);
    T sum = 0, target_sum = 0;
    for (size_t i = 0; i < classes; ++i) {
      sum += grads(b, i) = std::exp(values(b, i) - largest);
      target_sum += targets(b, i);
    }
    const T log_sum = std::log(sum);
    for (size_t i = 0; i < classes; ++i) {
      total += targets(b, i) * (log_sum - (values(b, i) - largest));
      grads(b, i) = (grads(b, i) * (target_sum / sum) - targets(b, i)) / static_cast<T>(batch);
    }
  }
  return total / static_cast<double>(batch);
}

}  // namespace

loss_t parse_loss(std::string_view name) {
  if (name == "squared_error") return loss_t::squared_error;
  if (name == "cross_entropy") return loss_t::cross_entropy;
  throw std::invalid_argument("unknown loss '" + std::string(name) +
                              "'; expected one of squared_error, cross_entropy");
}

template <class T>
double calc_loss(loss_t loss, const tensor_t<T>& values, const tensor_t<T>& targets,
                 tensor_t<T>& grads) {
  return loss == loss_t::squared_error ? squared_error(values, targets, grads)
                                       : cross_entropy(values, targets, grads);
}

template double calc_loss(loss_t, const tensor_t<float>&, const tensor_t<float>&, tensor_t<float>&);
template double calc_loss(loss_t, const tensor_t<double>&, const tensor_t<double>&,
                          tensor_t<double>&);

}  // namespace layerprof
