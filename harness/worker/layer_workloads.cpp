// The built-in CNN workloads: one function of one layer, or a complete training step.

#include "harness/worker/layer_workloads.hpp"

#include <algorithm>

#include "harness/check/numbers.hpp"
#include "harness/worker/model_spec.hpp"
#include "harness/workloads/operands.hpp"
#include "layers/dropout/dropout_layer.hpp"
#include "layers/weighted_layer.hpp"

namespace layerprof {
namespace {

constexpr std::uint64_t seed = 1, other_seed = 1'000'001;

template <class T>
void add_tensors(std::vector<buffer_t>& buffers, size_t index, layer_t<T>& layer) {
  for (const auto& [name, tensor] : layer.tensors()) {
    buffers.emplace_back(std::to_string(index) + "." + std::string(name), use_t::scratch, *tensor);
  }
}

work_t make_work(double flops, size_t terms, const std::vector<buffer_t>& buffers) {
  work_t work{.flops = flops, .terms = terms};
  for (const buffer_t& buffer : buffers) work.memory += static_cast<double>(buffer.bytes());
  return work;
}

template <class T>
void scale_tensor(tensor_t<T>& tensor, double factor) {
  for (size_t k = 0; k < tensor.size(); ++k) tensor[k] *= static_cast<T>(factor);
}

template <class T>
void shrink_velocities(layer_t<T>& layer) {
  if (auto* weighted_layer = dynamic_cast<weighted_layer_t<T>*>(&layer)) {
    for (const auto& operand : weighted_layer->velocities())
      scale_tensor(*operand.tensor, weighted_layer->sgd.weight_decay);
  }
}

template <class T>
void reseed_dropout(layer_t<T>& layer) {
  if (auto* dropout = dynamic_cast<dropout_layer_t<T>*>(&layer)) dropout->seed += other_seed;
}

template <class T>
void balance_gradient(layer_t<T>& layer) {
  auto* weighted_layer = dynamic_cast<weighted_layer_t<T>*>(&layer);
  if (weighted_layer == nullptr) return;
  const auto estimate_magnitude = [](const tensor_t<T>& tensor) {
    return compute_median_magnitude({"", use_t::read, tensor});
  };
  const auto terms = static_cast<double>(layer.operands(function_t::fix_weights).terms);
  const double gradient =
      estimate_magnitude(layer.grads_in) * estimate_magnitude(layer.in) * std::sqrt(terms);
  const double decay =
      weighted_layer->sgd.weight_decay * estimate_magnitude(weighted_layer->weights);
  if (std::isnormal(decay / gradient)) scale_tensor(layer.grads_in, decay / gradient);
}

template <class T>
part_t make_part(size_t index, layer_t<T>& layer, const variant_t& variant) {
  const operands_t<T> operands = layer.operands(variant.function);
  part_t part{.layer = index,
              .layer_type = std::string(layer.type()),
              .function = std::string(get_function_name(variant.function)),
              .call = [kernel = variant.kernel<T>(), &layer] { kernel(layer); },
              .variant = variant.name,
              .buffers = make_operand_buffers(operands),
              .terms = operands.terms};
  std::vector<function_t> functions = {variant.function};
  if (variant.function == function_t::calc_grads_and_fix_weights) {
    functions = {function_t::calc_grads, function_t::fix_weights};
  } else if (&variant == &find_reference(layer.type(), variant.function)) {
    return part;
  }
  part.reference = [functions, &layer] {
    for (const function_t function : functions) {
      find_reference(layer.type(), function).template kernel<T>()(layer);
    }
  };
  return part;
}

template <class T>
class layer_workload_t : public cnn_workload_t {
 public:
  layer_workload_t(const settings_t& spec, function_t function)
      : model_(make_model<T>(json::parse(spec.text("model")))),
        index_(spec.count("layer")),
        layer_(*model_->layers().at(index_)),
        function_(function) {}

  work_t work() override {
    const operands_t<T> operands = layer_.operands(function_);
    return make_work(operands.flops, operands.terms, buffers());
  }

  void set_up() override {
    layer_.allocate();
    layer_.fill_operands(function_, seed);
  }

  void reseed() override {
    layer_.fill_operands(function_, other_seed);
    reseed_dropout(layer_);
    if (function_ == function_t::fix_weights) shrink_velocities(layer_);
  }

  std::vector<buffer_t> buffers() override {
    return make_operand_buffers(layer_.operands(function_));
  }

  std::vector<buffer_t> get_tensors() override {
    std::vector<buffer_t> buffers;
    add_tensors(buffers, index_, layer_);
    return buffers;
  }

  call_t variant(const std::string& name) override {
    layer_.params = params;
    impl = name;
    return get_parts().front().call;
  }

  std::vector<part_t> get_parts() override {
    part_t part = make_part(index_, layer_, find_variant(layer_.type(), function_, impl));
    if (function_ == function_t::fix_weights) part.balance = [this] { balance_gradient(layer_); };
    return {part};
  }

 private:
  std::unique_ptr<model_t<T>> model_;  // only `layer_` is allocated
  size_t index_;
  layer_t<T>& layer_;
  function_t function_;
};

template <class T>
class step_workload_t : public cnn_workload_t {
 public:
  explicit step_workload_t(const settings_t& spec)
      : model_(make_model<T>(json::parse(spec.text("model")))), operands_(model_->operands()) {}

  work_t work() override { return make_work(operands_.flops, operands_.terms, buffers()); }

  void set_up() override {
    model_->allocate();
    model_->fill_operands(seed);
  }

  void reseed() override {
    model_->fill_operands(other_seed);
    for (const auto& layer : model_->layers()) {
      shrink_velocities(*layer);
      reseed_dropout(*layer);
    }
  }

  std::vector<buffer_t> buffers() override {
    std::vector<buffer_t> buffers = make_operand_buffers(operands_);
    for (const auto& operand : model_->tensors()) {
      const auto has_same_name = [&](const buffer_t& buffer) {
        return buffer.name == operand.name;
      };
      if (std::none_of(buffers.begin(), buffers.end(), has_same_name)) {
        buffers.emplace_back(operand.name, use_t::scratch, *operand.tensor);
      }
    }
    return buffers;
  }

  std::vector<buffer_t> get_tensors() override {
    std::vector<buffer_t> buffers = {{"targets", use_t::scratch, model_->targets}};
    for (size_t k = 0; k < model_->layers().size(); ++k)
      add_tensors(buffers, k, *model_->layers()[k]);
    return buffers;
  }

  call_t variant(const std::string& name) override {
    model_->set_params(params);
    model_->use_variant(name);
    return [model = model_.get()] { model->train_step(); };
  }

  std::vector<part_t> get_parts() override {
    std::vector<part_t> parts;
    for (const stage_t& stage : model_->stages()) {
      layer_t<T>& layer = *model_->layers()[stage.layer];
      if (stage.variant == nullptr) {
        parts.push_back({stage.layer, std::string(layer.type()), "loss", stage.run});
        continue;
      }
      const bool is_backward = stage.variant->function != function_t::activate;
      const bool starts_backward_pass =
          is_backward && (parts.back().layer != stage.layer || parts.back().variant.empty());
      parts.push_back(make_part(stage.layer, layer, *stage.variant));
      if (starts_backward_pass) parts.back().balance = [&layer] { balance_gradient(layer); };
      for (buffer_t& buffer : parts.back().buffers) {
        buffer.name = std::to_string(stage.layer) + "." + buffer.name;
      }
    }
    return parts;
  }

 private:
  std::unique_ptr<model_t<T>> model_;
  operands_t<T> operands_;  // those of `baseline`, so that they are the same for every variant
};

template <class T>
std::unique_ptr<workload_t> make_for_dtype(const settings_t& spec) {
  for (const function_t function : all_functions) {
    if (get_function_name(function) == spec.text("function")) {
      return std::make_unique<layer_workload_t<T>>(spec, function);
    }
  }
  return std::make_unique<step_workload_t<T>>(spec);
}

std::unique_ptr<workload_t> make_cnn_workload(const settings_t& spec) {
  return spec.text("dtype") == "f32" ? make_for_dtype<float>(spec) : make_for_dtype<double>(spec);
}

std::vector<catalog_entry_t> list_layer_variants() {
  std::vector<catalog_entry_t> listings;
  for (const variant_t& variant : all_variants()) {
    listings.push_back({variant.layer_type, std::string(get_function_name(variant.function)),
                        variant.name, variant.traits});
  }
  return listings;
}

const bool added = add_workload_kind({"cnn", {}, make_cnn_workload, list_layer_variants});

}  // namespace
}  // namespace layerprof
