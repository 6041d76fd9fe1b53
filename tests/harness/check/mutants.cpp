// Mutants of every layer function: each calls a built-in variant and injects one small fault.
//
// `inner` names the built-in variant, and `fault` the kind of fault. `seed` selects the affected
// tensor and element. In a training step, only the function that `victim` names is faulty.

#include <algorithm>
#include <map>
#include <utility>

#include "layers/conv/conv_layer.hpp"
#include "layers/dropout/dropout_layer.hpp"
#include "layers/fc/fc_layer.hpp"
#include "layers/pool/pool_layer.hpp"
#include "layers/relu/relu_layer.hpp"
#include "layers/softmax/softmax_layer.hpp"

namespace layerprof {
namespace {

constexpr function_t fused = function_t::calc_grads_and_fix_weights;

template <class T>
class mutant_t {
 public:
  mutant_t(layer_t<T>& layer, function_t function)
      : layer_(layer), function_(function), seed_(layer.params.count("seed", 0)) {
    const operands_t<T> operands = layer.operands(function);
    for (const auto& operand : operands.reads) inputs_.push_back(operand.tensor);
    for (const auto& operand : operands.writes) results_.push_back(operand.tensor);
    for (const auto& operand : operands.updates) results_.push_back(operand.tensor);
  }

  void run() {
    const std::string name =
        std::string(layer_.type()) + " " + std::string(get_function_name(function_));
    const bool is_victim = layer_.params.text("victim", name) == name;
    const std::string fault = is_victim ? layer_.params.text("fault", "none") : "none";
    if (fault == "none") compute(function_);
    if (fault == "term") drop_term();
    if (fault == "tail") skip_last_element();
    if (fault == "stale") reuse_first_results(0);
    if (fault == "uncleared") reuse_first_results(1);
    if (fault == "decay") disable_sgd_term(&sgd_t::weight_decay);
    if (fault == "momentum") disable_sgd_term(&sgd_t::momentum);
  }

 private:
  using values_t = std::vector<std::vector<T>>;

  void compute(function_t function) {
    const std::string inner = layer_.params.text("inner", "baseline");
    if (const variant_t* variant = look_up_variant(layer_.type(), function, inner)) {
      variant->kernel<T>()(layer_);
    } else if (function == fused) {
      compute(function_t::calc_grads);
      compute(function_t::fix_weights);
    } else {
      find_variant(layer_.type(), function, "baseline").template kernel<T>()(layer_);
    }
  }

  values_t copy_results() const {
    values_t values;
    for (auto* tensor : results_)
      values.emplace_back(tensor->data(), tensor->data() + tensor->size());
    return values;
  }

  // Returns the index of a seeded element of at least the mean magnitude. An error in a tiny
  // element would be within the rounding tolerance.
  size_t select_element(const tensor_t<T>& tensor, size_t attempt = 0) const {
    double sum = 0;
    for (size_t k = 0; k < tensor.size(); ++k) sum += std::abs(tensor[k]);
    size_t k = (random_bits(seed_ * 1000 + attempt) >> 16) % tensor.size();
    while (std::abs(tensor[k]) < 0.99 * sum / static_cast<double>(tensor.size())) {
      k = (k + 1) % tensor.size();
    }
    return k;
  }

  // Treats one input element as zero. If a relu or a mask hides the change, another element is
  // tried.
  void drop_term() {
    tensor_t<T>& input = *inputs_[seed_ % inputs_.size()];
    const values_t before = copy_results();
    compute(function_);
    const values_t expected = copy_results();
    for (size_t attempt = 0; attempt < 1000 && copy_results() == expected; ++attempt) {
      for (size_t k = 0; k < before.size(); ++k) std::ranges::copy(before[k], results_[k]->data());
      T& term = input[select_element(input, attempt)];
      const T original = std::exchange(term, 0);
      compute(function_);
      term = original;
    }
  }

  void skip_last_element() {
    tensor_t<T>& result = *results_[seed_ % results_.size()];
    const T before = result[result.size() - 1];
    compute(function_);
    result[result.size() - 1] = before;
  }

  // The first call is correct. In later calls, up to 16 elements are the first call's value plus
  // `factor` times the new value. One element is not enough, because two dropout masks or two sets
  // of pooling maxima often agree at a given element.
  void reuse_first_results(T factor) {
    static std::map<const void*, std::map<size_t, T>> first_calls;
    tensor_t<T>& result = *results_[seed_ % results_.size()];
    compute(function_);
    const auto [entry, is_first] = first_calls.try_emplace(&layer_);
    for (size_t attempt = 0; is_first && attempt < 16; ++attempt) {
      const size_t k = select_element(result, attempt);
      entry->second[k] = result[k];
    }
    if (is_first) return;
    for (const auto& [k, original] : entry->second) result[k] = original + factor * result[k];
  }

  void disable_sgd_term(double sgd_t::* setting) {
    sgd_t& sgd = dynamic_cast<weighted_layer_t<T>&>(layer_).sgd;
    // Zero would disable the velocity tensors.
    const double original = std::exchange(sgd.*setting, 1e-30);
    compute(function_);
    sgd.*setting = original;
  }

  layer_t<T>& layer_;
  function_t function_;
  size_t seed_;
  std::vector<tensor_t<T>*> inputs_, results_;
};

template <function_t Function, template <class> class... Layers>
bool add_mutant(const char* name) {
  const auto kernel = []<class T>(layer_t<T>& layer) { mutant_t<T>(layer, Function).run(); };
  const variant_traits_t traits{.params = {"inner", "fault", "seed", "victim"}};
  return (add_variant<Layers>(Function, name, kernel, traits) && ...);
}

template <function_t Function>
constexpr auto add_mutant_to_all_layers =
    add_mutant<Function, conv_layer_t, fc_layer_t, pool_layer_t, relu_layer_t, softmax_layer_t,
               dropout_layer_t>;

const bool added = add_mutant_to_all_layers<function_t::activate>("mutant") &&
                   add_mutant_to_all_layers<function_t::calc_grads>("mutant") &&
                   add_mutant<function_t::fix_weights, conv_layer_t, fc_layer_t>("mutant") &&
                   add_mutant<fused, conv_layer_t, fc_layer_t>("fused_mutant");

}  // namespace
}  // namespace layerprof
