#pragma once

#include <string_view>

#include "layers/tensor.hpp"

namespace layerprof {

enum class loss_t {
  squared_error,  // the mean over all elements, as torch.nn.MSELoss
  cross_entropy   // of each sample's softmax, as torch.nn.CrossEntropyLoss
};

// Returns the loss called `name`. Throws std::invalid_argument for an unknown name.
loss_t parse_loss(std::string_view name);

// Returns the loss of `values` against `targets`, and sets `grads` to its gradient with respect to
// `values`. The three tensors must have the same shape.
template <class T>
double calc_loss(loss_t loss, const tensor_t<T>& values, const tensor_t<T>& targets,
                 tensor_t<T>& grads);

}  // namespace layerprof
