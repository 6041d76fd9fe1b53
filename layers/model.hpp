#pragma once

#include <deque>
#include <functional>
#include <memory>

#include "layers/loss.hpp"
#include "layers/sgd.hpp"
#include "layers/variant.hpp"

namespace layerprof {

// One call within a training step.
struct stage_t {
  size_t layer;               // the layer's index; the last layer's for the loss
  std::string_view function;  // a result of get_function_name(), or "loss"
  const variant_t* variant;   // null for the loss
  std::function<void()> run;
};

// A sequence of layers with a loss function. Each layer's `in` aliases the previous layer's `out`,
// and its `grads_in` aliases the next layer's `grads_out`.
template <class T>
class model_t {
 public:
  tensor_t<T> targets;  // has the shape of output()

  // Creates an unallocated model that uses the `baseline` variants. `in_shape` includes the batch
  // axis. Throws std::invalid_argument, with the layer's index, if an entry of `specs` is invalid.
  model_t(const shape_t& in_shape, const std::vector<settings_t>& specs, loss_t loss);
  model_t(const shape_t& in_shape, const std::vector<settings_t>& specs, std::string_view loss)
      : model_t(in_shape, specs, parse_loss(loss)) {}
  // Not copyable, because the stages point into the model.
  model_t(const model_t&) = delete;
  model_t& operator=(const model_t&) = delete;

  const std::vector<std::unique_ptr<layer_t<T>>>& layers() const { return layers_; }
  tensor_t<T>& input() { return layers_.front()->in; }
  tensor_t<T>& output() { return layers_.back()->out; }

  // All tensors except aliases, with names such as "14.weights".
  std::vector<named_tensor_t<T>> tensors();
  // The operands of a training step. `writes` excludes gradients and winners: if rounding changes a
  // relu's sign or a pool's maximum, two correct variants differ in those by far more than
  // rounding.
  operands_t<T> operands();

  // Allocates each tensor that does not already own or borrow memory, and connects the layers.
  void allocate();
  // Initializes the weights, the biases and the dropout masks from `seed`.
  void initialize(std::uint64_t seed);
  // As initialize(), but also fills the velocities, the input and the targets.
  void fill_operands(std::uint64_t seed);

  // Selects the variant `name`. Functions that do not have it use `baseline`. Throws
  // std::invalid_argument if no function of any layer type has it.
  void use_variant(std::string_view name);
  void set_params(const settings_t& params);
  void set_sgd(const sgd_t& sgd);

  // The calls of a training step, in order. Gradients that no weight depends on are omitted.
  const std::vector<stage_t>& stages() const { return stages_; }
  // Runs one training step, and returns the loss before the update.
  double train_step();
  // Computes output(), with dropout disabled.
  void predict();
  // Returns the loss of output() against `targets`.
  double calc_loss();

  // The number of completed training steps, which determines the dropout masks.
  std::uint64_t steps = 0;

 private:
  size_t count_layers_before_loss() const;
  void add_stage(size_t index, function_t function, std::string_view variant_name);
  void set_dropout(bool training);
  named_tensor_t<T> qualify_name(size_t index, const named_tensor_t<T>& entry);

  std::vector<std::unique_ptr<layer_t<T>>> layers_;
  loss_t loss_;
  double last_loss_ = 0;
  std::uint64_t seed_ = 0;
  std::vector<stage_t> stages_;
  std::deque<std::string> names_;  // storage for the string views that qualify_name() returns
};

extern template class model_t<float>;
extern template class model_t<double>;

}  // namespace layerprof
