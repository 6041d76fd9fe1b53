#pragma once

namespace layerprof {

// Stochastic gradient descent with momentum and weight decay, as defined by torch.optim.SGD.
struct sgd_t {
  double learning_rate = 0.01;
  double momentum = 0.9;
  double weight_decay = 0.0005;

  // Without momentum the velocity is never accessed, so its pages are never committed.
  bool has_velocity() const { return momentum != 0; }

  // Applies one step to `weight` and `velocity`.
  template <class T>
  void update(T& weight, T& velocity, T gradient) const {
    T step = gradient + static_cast<T>(weight_decay) * weight;
    if (has_velocity()) velocity = step += static_cast<T>(momentum) * velocity;
    weight -= static_cast<T>(learning_rate) * step;
  }
};

}  // namespace layerprof
