#include "layers/model.hpp"

#include <algorithm>
#include <stdexcept>

#include "layers/dropout/dropout_layer.hpp"
#include "layers/make_layer.hpp"
#include "layers/softmax/softmax_layer.hpp"
#include "layers/weighted_layer.hpp"

namespace layerprof {
namespace {

template <class T>
weighted_layer_t<T>* as_weighted(const std::unique_ptr<layer_t<T>>& layer) {
  return dynamic_cast<weighted_layer_t<T>*>(layer.get());
}

}  // namespace

template <class T>
model_t<T>::model_t(const shape_t& in_shape, const std::vector<settings_t>& specs, loss_t loss)
    : loss_(loss) {
  if (specs.empty()) throw std::invalid_argument("a model needs at least one layer");
  for (const settings_t& spec : specs) {
    try {
      layers_.push_back(make_layer<T>(spec, layers_.empty() ? in_shape : output().shape()));
    } catch (const std::invalid_argument& error) {
      throw std::invalid_argument("layer " + std::to_string(layers_.size()) + " (" +
                                  spec.text("type", "no type") + "): " + error.what());
    }
  }
  targets = tensor_t<T>::unallocated(output().shape());
  use_variant("baseline");
}

template <class T>
named_tensor_t<T> model_t<T>::qualify_name(size_t index, const named_tensor_t<T>& entry) {
  const std::string name = std::to_string(index) + "." + std::string(entry.name);
  const auto existing = std::ranges::find(names_, name);
  return {existing != names_.end() ? *existing : names_.emplace_back(name), entry.tensor};
}

template <class T>
std::vector<named_tensor_t<T>> model_t<T>::tensors() {
  std::vector<named_tensor_t<T>> owned = {{"targets", &targets}};
  for (size_t index = 0; index < layers_.size(); ++index) {
    for (const auto& entry : layers_[index]->tensors()) {
      if (entry.name == "in" && index != 0) continue;
      if (entry.name == "grads_in" && index + 1 != layers_.size()) continue;
      owned.push_back(qualify_name(index, entry));
    }
  }
  return owned;
}

template <class T>
operands_t<T> model_t<T>::operands() {
  operands_t<T> result;
  result.reads = {qualify_name(0, {"in", &input()}), {"targets", &targets}};
  for (const stage_t& stage : stages_) {
    if (stage.variant == nullptr) continue;
    layer_t<T>& layer = *layers_[stage.layer];
    const operands_t<T> layer_operands = layer.operands(stage.variant->function);
    if (stage.variant->function == function_t::activate) {
      result.writes.push_back(qualify_name(stage.layer, {"out", &layer.out}));
    }
    for (const auto& entry : layer_operands.updates)
      result.updates.push_back(qualify_name(stage.layer, entry));
    result.flops += layer_operands.flops;
  }
  for (const auto& layer : layers_) {
    for (const function_t function : all_functions) result.terms += layer->operands(function).terms;
  }
  return result;
}

template <class T>
void model_t<T>::allocate() {
  for (const auto& entry : tensors()) entry.tensor->allocate();
  for (size_t index = 1; index < layers_.size(); ++index) {
    layers_[index]->in.borrow(layers_[index - 1]->out.data());
    layers_[index - 1]->grads_in.borrow(layers_[index]->grads_out.data());
  }
}

template <class T>
void model_t<T>::initialize(std::uint64_t seed) {
  seed_ = random_bits(seed);
  steps = 0;
  for (size_t index = 0; index < layers_.size(); ++index) {
    if (auto* layer = as_weighted(layers_[index])) layer->initialize(random_bits(seed_ + index));
  }
}

template <class T>
void model_t<T>::fill_operands(std::uint64_t seed) {
  initialize(seed);
  for (const auto& layer : layers_) {
    if (as_weighted(layer) == nullptr || !as_weighted(layer)->sgd.has_velocity()) continue;
    const double bound = 1 / std::sqrt(static_cast<double>(as_weighted(layer)->fan_in()));
    for (const auto& entry : as_weighted(layer)->velocities()) {
      fill_uniform(entry.tensor->data(), entry.tensor->size(), ++seed, bound);
    }
  }
  fill_uniform(input().data(), input().size(), ++seed, 1);
  targets.clear();
  for (size_t b = 0; b < targets.shape()[0]; ++b) {
    targets(b, (random_bits(++seed) >> 16) % targets.shape().row_size()) = 1;
  }
}

// Cross-entropy includes a softmax, which replaces a final softmax layer: the logarithm of a
// probability that has rounded to zero cannot be recovered from that layer's output.
template <class T>
size_t model_t<T>::count_layers_before_loss() const {
  const bool ends_in_softmax = layers_.back()->type() == softmax_layer_t<T>::type_name;
  return layers_.size() - (loss_ == loss_t::cross_entropy && ends_in_softmax ? 1 : 0);
}

template <class T>
double model_t<T>::calc_loss() {
  layer_t<T>& last = *layers_.back();
  if (count_layers_before_loss() < layers_.size())
    return layerprof::calc_loss(loss_, last.in, targets, last.grads_out);
  return layerprof::calc_loss(loss_, last.out, targets, last.grads_in);
}

template <class T>
void model_t<T>::add_stage(size_t index, function_t function, std::string_view variant_name) {
  layer_t<T>* layer = layers_[index].get();
  const variant_t* variant = look_up_variant(layer->type(), function, variant_name);
  if (variant == nullptr) variant = &find_variant(layer->type(), function, "baseline");
  stages_.push_back({index, get_function_name(function), variant,
                     [layer, kernel = variant->kernel<T>()] { kernel(*layer); }});
}

template <class T>
void model_t<T>::use_variant(std::string_view name) {
  if (!std::ranges::contains(all_variants(), name, &variant_t::name)) {
    throw std::invalid_argument("no layer has a variant '" + std::string(name) + "'");
  }
  stages_.clear();
  for (size_t index = 0; index < layers_.size(); ++index)
    add_stage(index, function_t::activate, name);
  stages_.push_back({layers_.size() - 1, "loss", nullptr, [this] { last_loss_ = calc_loss(); }});

  size_t first_weighted = 0;
  while (first_weighted < layers_.size() && as_weighted(layers_[first_weighted]) == nullptr)
    ++first_weighted;
  for (size_t index = count_layers_before_loss(); index-- > first_weighted;) {
    constexpr function_t fused = function_t::calc_grads_and_fix_weights;
    const bool passes_grads = index > first_weighted;
    if (passes_grads && look_up_variant(layers_[index]->type(), fused, name) != nullptr) {
      add_stage(index, fused, name);
      continue;
    }
    if (passes_grads) add_stage(index, function_t::calc_grads, name);
    if (as_weighted(layers_[index]) != nullptr) add_stage(index, function_t::fix_weights, name);
  }
}

template <class T>
void model_t<T>::set_params(const settings_t& params) {
  for (const auto& layer : layers_) layer->params = params;
}

template <class T>
void model_t<T>::set_sgd(const sgd_t& sgd) {
  for (const auto& layer : layers_) {
    if (auto* weighted_layer = as_weighted(layer)) weighted_layer->sgd = sgd;
  }
}

template <class T>
void model_t<T>::set_dropout(bool training) {
  for (size_t index = 0; index < layers_.size(); ++index) {
    if (auto* dropout = dynamic_cast<dropout_layer_t<T>*>(layers_[index].get())) {
      dropout->training = training;
      dropout->seed = seed_ + steps * layers_.size() + index;
    }
  }
}

template <class T>
double model_t<T>::train_step() {
  set_dropout(true);
  for (const stage_t& stage : stages_) stage.run();
  ++steps;
  return last_loss_;
}

template <class T>
void model_t<T>::predict() {
  set_dropout(false);
  for (size_t index = 0; index < layers_.size(); ++index) stages_[index].run();
  set_dropout(true);
}

template class model_t<float>;
template class model_t<double>;

}  // namespace layerprof
