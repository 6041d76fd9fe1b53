// The module layerprof._core. layerprof.nn wraps it, and validates all arguments except arrays.

#include <pybind11/stl.h>

#include <variant>

#include "harness/bindings/fork.hpp"
#include "harness/bindings/inference.hpp"
#include "harness/bindings/layer_calls.hpp"
#include "harness/bindings/loading.hpp"
#include "harness/bindings/model_calls.hpp"

namespace layerprof {
namespace {

using namespace pybind11::literals;
using string_map_t = decltype(settings_t::values);

// A float or double network, with a mutex that serializes calls from Python threads.
template <template <class> class Calls>
class synchronized_t {
 public:
  synchronized_t(network_spec_t spec, bool single_precision)
      : calls_(single_precision ? calls_variant_t(Calls<float>(std::move(spec)))
                                : calls_variant_t(Calls<double>(std::move(spec)))) {}

  template <class Work>
  auto call_locked(const Work& work) {
    const fork_guard_t guard;
    const auto lock = lock_without_gil(mutex_);
    return std::visit(work, calls_);
  }

  // Calls `work` without locking, so it may read only immutable state.
  template <class Work>
  auto inspect(const Work& work) const {
    return std::visit(work, calls_);
  }

  bool training = true;

 private:
  using calls_variant_t = std::variant<Calls<float>, Calls<double>>;
  std::mutex mutex_;
  calls_variant_t calls_;
};

py::tuple get_sample_shape(const shape_t& shape) {
  return py::cast(std::vector(shape.extents().begin() + 1, shape.extents().end()));
}

template <class Network>
py::class_<Network> bind_network(py::module_& module, const char* name) {
  const auto create = [](const std::vector<size_t>& shape, const std::vector<string_map_t>& layers,
                         const std::string& loss, bool single_precision, std::uint64_t seed,
                         size_t memory_limit) {
    const module_lock_t lock;
    network_spec_t spec{shape, {}, loss, seed, memory_limit};
    for (const string_map_t& layer : layers) spec.layers.push_back({layer});
    return std::make_unique<Network>(std::move(spec), single_precision);
  };
  const auto configure = [](Network& self, const std::string& impl, int threads,
                            const std::string& isa, const string_map_t& params,
                            double learning_rate, double momentum, double weight_decay) {
    const options_t options{impl, threads, isa, {params}, {learning_rate, momentum, weight_decay}};
    self.call_locked([&](auto& calls) { calls.configure(options); });
  };
  const auto get_trainable_tensors = [](const py::object& self) {
    py::dict views;
    self.cast<Network&>().inspect([&](const auto& calls) {
      for (const auto& [name, tensor] : calls.get_trainable_tensors()) {
        views[name.c_str()] = make_view(tensor->data(), tensor->shape(), self);
      }
    });
    return views;
  };
  const auto get_shapes = [](const Network& self) {
    return self.inspect([](const auto& calls) {
      return std::pair(get_sample_shape(calls.in_shape()), get_sample_shape(calls.out_shape()));
    });
  };
  return py::class_<Network>(module, name)
      .def(py::init(create))
      .def("_configure", configure)
      .def("_get_trainable_tensors", get_trainable_tensors)
      .def("_get_shapes", get_shapes);
}

void bind_layer(py::module_& module) {
  using self_t = synchronized_t<layer_calls_t>;
  const auto activate = [](self_t& self, py::handle inputs, py::handle out) {
    py::object released;
    return self.call_locked(
        [&](auto& calls) { return calls.activate(inputs, out, self.training, released); });
  };
  const auto backward = [](function_t function) {
    return [function](self_t& self, py::handle grads, py::handle out) {
      return self.call_locked([&](auto& calls) { return calls.backward(function, grads, out); });
    };
  };
  const auto fix_weights = [call = backward(function_t::fix_weights)](
                               self_t& self, py::handle grads) { call(self, grads, py::none()); };
  bind_network<self_t>(module, "Layer")
      .def_readwrite("training", &self_t::training, "Whether dropout is enabled.")
      .def("activate", activate, "inputs"_a, "out"_a = py::none(),
           "Return the outputs for a batch. The layer copies what the backward functions need, "
           "so `inputs` may be reused.")
      .def("calc_grads", backward(function_t::calc_grads), "grads"_a, "out"_a = py::none(),
           "Return the gradient w.r.t. the last inputs, given `grads` w.r.t. the last outputs.")
      .def("fix_weights", fix_weights, "grads"_a,
           "Apply one SGD step, given the loss's gradient `grads` w.r.t. the last outputs.")
      .def("calc_grads_and_fix_weights", backward(function_t::calc_grads_and_fix_weights),
           "grads"_a, "out"_a = py::none(),
           "Run calc_grads and fix_weights, in one pass if the variant fuses them.");
}

void bind_model(py::module_& module) {
  using self_t = synchronized_t<model_calls_t>;
  const auto predict = [](self_t& self, py::handle inputs) {
    return self.call_locked([&](auto& calls) { return calls.predict(inputs); });
  };
  const auto score = [](self_t& self, py::handle inputs, py::handle targets, bool updates_weights) {
    return self.call_locked(
        [&](auto& calls) { return calls.score(inputs, targets, updates_weights); });
  };
  bind_network<self_t>(module, "Model")
      .def("predict", predict, "inputs"_a, "Return the outputs for a batch, with dropout disabled.")
      .def("_score", score);
}

py::list list_variants() {
  py::list rows;
  for (const variant_t& variant : all_variants()) {
    rows.append(py::make_tuple(variant.layer_type, get_function_name(variant.function),
                               variant.name, variant.traits.params));
  }
  return rows;
}

void raise_input_error(std::exception_ptr thrown) {
  try {
    std::rethrow_exception(std::move(thrown));
  } catch (const std::invalid_argument& error) {
    py::set_error(py::module_::import("layerprof.base.errors").attr("InputError"), error.what());
  }
}

}  // namespace
}  // namespace layerprof

PYBIND11_MODULE(_core, module, pybind11::mod_gil_not_used()) {
  using namespace layerprof;
  module_lock_t::module = module.inc_ref();
  fork_guard_t::install();
  py::register_local_exception_translator(raise_input_error);
  bind_layer(module);
  bind_model(module);
  bind_inference(module);
  module.def("list_variants", list_variants, py::call_guard<module_lock_t>());
  module.def("load_variants", load_variants, py::call_guard<module_lock_t>());
  module.def("list_isas", available_isas);
}
