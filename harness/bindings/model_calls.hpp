#pragma once

#include "harness/bindings/arrays.hpp"
#include "harness/bindings/network.hpp"

namespace layerprof {

// The array interface of a complete model.
template <class T>
class model_calls_t : public network_t<T> {
 public:
  using network_t<T>::network_t, network_t<T>::model;

  py::array predict(py::handle inputs) {
    const py::array in = prepare(inputs);
    py::array outputs = allocate_array<T>(model().output().shape());
    const borrow_guard_t in_guard(model().input(), in), out_guard(model().output(), outputs);
    this->run([&] { model().predict(); });
    return outputs;
  }

  // Returns the loss and the outputs. With `updates_weights`, runs a training step: both are then
  // from before the update, with dropout enabled.
  std::pair<double, py::array> score(py::handle inputs, py::handle targets, bool updates_weights) {
    const py::array in = prepare(inputs), target_array = as_targets(as_array(targets, "targets"));
    py::array outputs = allocate_array<T>(model().output().shape());
    const borrow_guard_t in_guard(model().input(), in), out_guard(model().output(), outputs),
        targets_guard(model().targets, target_array);
    double loss = 0;
    this->run([&] {
      if (updates_weights) {
        model().steps = this->next_dropout_seed();
        loss = model().train_step();
      } else {
        model().predict();
        loss = model().calc_loss();
      }
    });
    return {loss, outputs};
  }

 private:
  py::array prepare(py::handle inputs) {
    py::array in = get_input_array<T>(inputs, "inputs", this->in_shape(), batch_t::any);
    network_t<T>::prepare(in.shape(0));
    return in;
  }

  // Converts a 1-D integer array of labels to one-hot rows. Any other array is used as it is.
  py::array as_targets(const py::array& array) const {
    const shape_t& shape = model().output().shape();
    const char kind = array.dtype().kind();
    if (array.ndim() != 1 || (kind != 'i' && kind != 'u')) {
      return get_input_array<T>(array, "targets", shape);
    }
    const py::array_t<std::int64_t, py::array::c_style | py::array::forcecast> converted(array);
    const py::array labels = get_input_array<std::int64_t>(converted, "labels", {shape[0]});
    py::array targets = allocate_array<T>(shape);
    std::fill_n(get_elements<T>(targets), shape.size(), 0);
    for (size_t b = 0; b < shape[0]; ++b) {
      const std::int64_t label = get_elements<std::int64_t>(labels)[b];
      if (label < 0 || std::cmp_greater_equal(label, shape.row_size())) {
        throw std::invalid_argument("labels[" + std::to_string(b) + "] = " + std::to_string(label) +
                                    " is outside the model's classes, 0 to " +
                                    std::to_string(shape.row_size() - 1));
      }
      get_elements<T>(targets)[b * shape.row_size() + label] = 1;
    }
    return targets;
  }
};

}  // namespace layerprof
