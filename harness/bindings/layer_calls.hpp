#pragma once

#include <optional>

#include "harness/bindings/arrays.hpp"
#include "harness/bindings/network.hpp"
#include "layers/dropout/dropout_layer.hpp"

namespace layerprof {

// The array interface of a network that consists of a single layer.
template <class T>
class layer_calls_t : public network_t<T> {
 public:
  using network_t<T>::network_t;

  // `released` receives the previous input, so that the caller can drop it after unlocking.
  py::array activate(py::handle inputs, py::handle out, bool training, py::object& released) {
    py::array in = get_input_array<T>(inputs, "inputs", this->in_shape(), batch_t::any);
    released = std::move(input_);
    prepare(in.shape(0));
    layer_->in.borrow(get_elements<T>(in));
    py::array result = get_result_array(layer_->out, out);
    if (dropout_ != nullptr) {
      dropout_->training = training;
      dropout_->seed = this->next_dropout_seed();
    }
    const borrow_guard_t out_guard(layer_->out, result);
    this->run([&] {
      call(function_t::activate);
      std::copy_n(layer_->in.data(), saved_in_.size(), saved_in_.data());
      std::copy_n(layer_->out.data(), saved_out_.size(), saved_out_.data());
    });
    if (saved_in_.size() != 0) layer_->in.borrow(saved_in_.data());
    input_ = std::move(in);
    return result;
  }

  // Returns the gradient with respect to the inputs, or None for fix_weights.
  py::object backward(function_t function, py::handle grads, py::handle out) {
    if (!input_) {
      throw std::invalid_argument(std::string(get_function_name(function)) +
                                  " works on the batch of the last activate; call that first");
    }
    prepare(layer_->batch());
    const py::array grads_in = get_input_array<T>(grads, "grads", layer_->out.shape());
    const borrow_guard_t grads_guard(layer_->grads_in, grads_in);
    const borrow_guard_t out_guard(layer_->out, saved_out_.data());
    py::object result = py::none();
    std::optional<borrow_guard_t<T>> result_guard;
    if (function != function_t::fix_weights) {
      const py::array grads_out = get_result_array(layer_->grads_out, out);
      result_guard.emplace(layer_->grads_out, grads_out);
      result = grads_out;
    }
    this->run([&] { call(function); });
    return result;
  }

 private:
  void prepare(size_t batch) {
    if (!network_t<T>::prepare(batch)) return;
    layer_ = this->model().layers().front().get();
    dropout_ = dynamic_cast<dropout_layer_t<T>*>(layer_);
    tensors_ = layer_->tensors();
    for (size_t k = 0; k < kernels_.size(); ++k) {
      const auto function = static_cast<function_t>(k);
      const variant_t* variant = look_up_variant(layer_->type(), function, this->options().impl);
      if (variant == nullptr) variant = look_up_variant(layer_->type(), function, "baseline");
      kernels_[k] = variant == nullptr ? nullptr : variant->kernel<T>();
    }
    // The caller may modify the input and the output of activate, so the backward functions read
    // saved copies.
    resize_saved_copy(saved_in_, layer_->in);
    resize_saved_copy(saved_out_, layer_->out);
  }

  // Gives `copy` the shape of `tensor` if a backward function reads that. Otherwise it stays empty.
  void resize_saved_copy(tensor_t<T>& copy, const tensor_t<T>& tensor) const {
    for (const function_t function : {function_t::calc_grads, function_t::fix_weights}) {
      const auto reads = layer_->operands(function).reads;
      if (std::ranges::contains(reads, &tensor, &named_tensor_t<T>::tensor) &&
          copy.shape() != tensor.shape()) {
        copy = tensor_t<T>(tensor.shape());
      }
    }
  }

  void call(function_t function) {
    if (const kernel_t<T> kernel = kernels_[static_cast<size_t>(function)]) return kernel(*layer_);
    kernels_[static_cast<size_t>(function_t::calc_grads)](*layer_);
    kernels_[static_cast<size_t>(function_t::fix_weights)](*layer_);
  }

  // As get_output_array, but also rejects an `out` that overlaps one of the layer's tensors.
  py::array get_result_array(const tensor_t<T>& tensor, py::handle out) const {
    py::array result = get_output_array<T>(out, tensor.shape());
    const T* start = get_elements<T>(result);
    for (const auto& [name, other] : tensors_) {
      if (other->data() != nullptr && other->data() < start + tensor.size() &&
          start < other->data() + other->size()) {
        throw std::invalid_argument("out shares memory with the layer's '" + std::string(name) +
                                    "'; a layer cannot work in place");
      }
    }
    return result;
  }

  layer_t<T>* layer_ = nullptr;
  dropout_layer_t<T>* dropout_ = nullptr;
  std::vector<named_tensor_t<T>> tensors_;
  std::array<kernel_t<T>, 4> kernels_{};  // indexed by function_t; the fused one may be null
  py::object input_;  // the last activate's input, which `in` borrows unless it has a saved copy
  tensor_t<T> saved_in_, saved_out_;
};

}  // namespace layerprof
