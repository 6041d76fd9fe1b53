// The worker as a Python extension module, with the two workloads that call into Python. Their
// parameter `call` is JSON for layerprof/worker/python/host.py.

#include <pybind11/pybind11.h>

#include "harness/python/comparison.hpp"
#include "harness/python/torch_markers.hpp"
#include "harness/worker/layer_workloads.hpp"
#include "harness/worker/serve_points.hpp"
#include "harness/worker/trials.hpp"
#include "layers/sgd.hpp"

namespace py = pybind11;

namespace layerprof {
namespace {

py::handle host;

template <class... Arguments>
py::object invoke(py::handle function, const Arguments&... arguments) {
  try {
    return function(arguments...);
  } catch (const py::error_already_set& error) {
    const py::object trace = error.trace() ? error.trace() : py::none();
    throw std::runtime_error(
        host.attr("describe_exception")(error.value(), trace).cast<std::string>());
  }
}

call_t wrap_callable(py::object callable) {
  return [function = std::move(callable)] { invoke(function); };
}

// A Python function or a PyTorch layer. It has no reference.
class python_call_workload_t : public workload_t, public inspectable_t {
 public:
  explicit python_call_workload_t(const settings_t& settings)
      : bytes_(settings.number("bytes", 0)) {}

  work_t work() override { return {.bytes = bytes_}; }
  void set_up() override {
    if (bound_call_) invoke(bound_call_.attr("restore"));
  }
  std::string check() override {
    return invoke(bound_call_.attr("has_changed")).cast<bool>() ? "the call modifies its arguments"
                                                                : "";
  }
  std::vector<buffer_t> buffers() override { return updated_; }
  call_t reference() override { return {}; }
  json inspect(const json& request) override {
    return json::parse(invoke(host.attr("inspect_call"), request.dump()).cast<std::string>());
  }

  call_t variant(const std::string& /*name*/) override {
    if (call_) return call_;  // a Python worker serves one point
    const py::object bound_call = invoke(host.attr("bind_call"), params.text("call"));
    for (const py::handle memory : bound_call.attr("updated")) {
      const py::buffer_info bytes = memory.cast<py::buffer>().request(true);
      updated_.emplace_back("updated", use_t::update, static_cast<char*>(bytes.ptr), bytes.size);
    }
    bound_call_ = bound_call;
    return call_ = wrap_callable(bound_call.attr("call"));
  }

 private:
  double bytes_;
  py::object bound_call_;
  call_t call_;
  std::vector<buffer_t> updated_;
};

// A layer function or a training step that a third-party library computes on the tensors of the
// built-in layers.
class peer_workload_t : public cnn_workload_t {
 public:
  explicit peer_workload_t(const settings_t& settings)
      : builtin_owner_(make_workload("cnn", settings)),
        builtin_(dynamic_cast<cnn_workload_t&>(*builtin_owner_)) {}

  work_t work() override { return builtin_.work(); }
  void set_up() override { builtin_.set_up(); }
  void reseed() override { builtin_.reseed(); }
  std::vector<buffer_t> buffers() override { return builtin_.buffers(); }
  std::vector<buffer_t> get_tensors() override { return builtin_.get_tensors(); }

  call_t variant(const std::string& name) override {
    impl = name;
    builtin_.variant("baseline");
    return wrap_callable(invoke(host.attr("bind_peer"), build_request()));
  }

  std::vector<part_t> get_parts() override {
    std::vector<part_t> parts = builtin_.get_parts();
    for (part_t& part : parts) {
      if (!part.variant.empty()) delegate_to_peer(part);
    }
    return parts;
  }

 private:
  void delegate_to_peer(part_t& part) {
    const call_t baseline = part.call;
    const auto bound_call = std::make_shared<py::object>();
    part.variant = impl;
    part.before_call = [this, bound_call, layer = part.layer, function = part.function] {
      *bound_call = invoke(host.attr("bind_part"), build_request(), layer, function);
    };
    part.call = [bound_call] { invoke(bound_call->attr("call")); };
    part.after_call = [bound_call] { invoke(bound_call->attr("store")); };
    if (!part.reference) part.reference = baseline;
    // The library generates a different dropout mask, so its output is not compared. The baseline
    // runs afterwards, so that later parts use the built-in mask.
    if (part.layer_type == "dropout_layer_t" && part.function == "activate") {
      part.after_call = [store = part.after_call, baseline] {
        store();
        baseline();
      };
      part.reference = {};
      part.buffers = {};
    }
  }

  std::string build_request() {
    json request = json::parse(params.text("call"));
    for (const buffer_t& tensor : get_tensors()) {
      if (tensor.count == 0) continue;
      request["tensors"][tensor.name] = {reinterpret_cast<std::uintptr_t>(tensor.data),
                                         tensor.extents};
    }
    const sgd_t sgd;
    request["sgd"] = {
        {"lr", sgd.learning_rate}, {"momentum", sgd.momentum}, {"weight_decay", sgd.weight_decay}};
    return request.dump();
  }

  std::unique_ptr<workload_t> builtin_owner_;
  cnn_workload_t& builtin_;
};

template <class Workload>
bool register_workload(const char* name) {
  const auto make = [](const settings_t& settings) { return std::make_unique<Workload>(settings); };
  return add_workload_kind({name, {}, make, {}});
}

const bool added = register_workload<python_call_workload_t>("python call") &&
                   register_workload<peer_workload_t>("peer");

int serve_in_python(py::handle host_module, std::string requests, std::string replies) {
  host = host_module;
  std::array<char*, 3> arguments = {nullptr, requests.data(), replies.data()};
  return serve_points(arguments.size(), arguments.data());
}

}  // namespace
}  // namespace layerprof

// Only the main thread calls this module, so it needs no GIL.
PYBIND11_MODULE(_worker, module, py::mod_gil_not_used()) {
  module.def("serve", layerprof::serve_in_python);
  module.def("compare_arrays", layerprof::compare_arrays);
  module.def("send_heartbeat", layerprof::send_heartbeat);
  layerprof::torch_markers_t::define_class(module);
}
