#pragma once

#include <algorithm>
#include <stdexcept>

#include "harness/bindings/execution.hpp"
#include "layers/model.hpp"
#include "layers/weighted_layer.hpp"

namespace layerprof {

// The settings of a network that are fixed at construction.
struct network_spec_t {
  std::vector<size_t> sample_shape;
  std::vector<settings_t> layers;
  std::string loss;
  std::uint64_t seed;
  size_t memory_limit;  // in bytes
};

// The settings that may change between calls.
struct options_t {
  std::string impl = "baseline";
  int threads = 0;  // 0 uses OpenMP's current setting
  std::string isa = available_isas().front();
  settings_t params;
  sgd_t sgd;
};

// A model for any batch size. A model_t has a fixed batch size, so each new size builds a new
// model_t that borrows the weights and velocities. Their addresses never change, so NumPy arrays
// can alias them.
template <class T>
class network_t {
 public:
  using element_t = T;

  explicit network_t(network_spec_t spec)
      : spec_(std::move(spec)),
        parameter_owner_(build(1)),
        trainable_tensors_(list_trainable_tensors(*parameter_owner_)) {
    for (const auto& [name, tensor] : trainable_tensors_) tensor->allocate();
    run_without_gil([&] { parameter_owner_->initialize(spec_.seed); });
  }

  // The shapes for a batch size of 1.
  const shape_t& in_shape() const { return parameter_owner_->input().shape(); }
  const shape_t& out_shape() const { return parameter_owner_->output().shape(); }

  // The parameters and their velocities, with names such as "14.weights".
  const std::vector<std::pair<std::string, tensor_t<T>*>>& get_trainable_tensors() const {
    return trainable_tensors_;
  }

  void configure(const options_t& options) {
    options_ = options;
    configured_ = false;
  }

 protected:
  // Builds and configures the model for `batch`. Returns whether it was rebuilt or reconfigured.
  bool prepare(size_t batch) {
    if (model_ == nullptr || model_->input().shape()[0] != batch) {
      std::unique_ptr<model_t<T>> model = build(batch);
      const auto borrowers = list_trainable_tensors(*model);
      for (size_t k = 0; k < trainable_tensors_.size(); ++k) {
        borrowers[k].second->borrow(trainable_tensors_[k].second->data());
      }
      model->allocate();
      model_ = std::move(model);
      configured_ = false;
    }
    if (configured_) return false;
    model_->set_params(options_.params);
    model_->set_sgd(options_.sgd);
    model_->use_variant(options_.impl);
    return configured_ = true;
  }

  template <class Work>
  void run(const Work& work) const {
    run_without_gil([&] {
      const isa_lock_t isa(options_.isa);
      const thread_count_guard_t team(options_.threads);
      work();
    });
  }

  // Returns a different seed for the dropout masks on each call.
  std::uint64_t next_dropout_seed() { return random_bits(spec_.seed) + dropout_call_count_++; }

  const options_t& options() const { return options_; }
  model_t<T>& model() const { return *model_; }

 private:
  std::unique_ptr<model_t<T>> build(size_t batch) const {
    std::vector<size_t> extents = spec_.sample_shape;
    extents.insert(extents.begin(), batch);
    auto model = std::make_unique<model_t<T>>(shape_t(extents), spec_.layers, spec_.loss);
    size_t bytes = 0;
    for (const auto& entry : model->tensors()) bytes += entry.tensor->bytes();
    if (bytes > spec_.memory_limit) {
      throw std::invalid_argument(
          "a batch of " + std::to_string(batch) + " needs " + std::to_string(bytes >> 20) +
          " MiB of memory, but the limit is " + std::to_string(spec_.memory_limit >> 20) + " MiB");
    }
    return model;
  }

  static std::vector<std::pair<std::string, tensor_t<T>*>> list_trainable_tensors(
      model_t<T>& model) {
    std::vector<std::pair<std::string, tensor_t<T>*>> tensors;
    for (size_t index = 0; index < model.layers().size(); ++index) {
      auto* layer = dynamic_cast<weighted_layer_t<T>*>(model.layers()[index].get());
      if (layer == nullptr) continue;
      for (const auto& group : {layer->parameters(), layer->velocities()}) {
        for (const auto& [name, tensor] : group) {
          tensors.emplace_back(std::to_string(index) + "." + std::string(name), tensor);
        }
      }
    }
    return tensors;
  }

  network_spec_t spec_;
  std::unique_ptr<model_t<T>> parameter_owner_;  // holds the trainable tensors; never run
  std::vector<std::pair<std::string, tensor_t<T>*>> trainable_tensors_;
  std::unique_ptr<model_t<T>> model_;
  options_t options_;
  bool configured_ = false;
  std::uint64_t dropout_call_count_ = 0;
};

}  // namespace layerprof
