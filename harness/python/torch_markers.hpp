#pragma once

// Marks the modules and operators of a PyTorch model in the segment log. Operators are reported by
// PyTorch's RecordFunction callbacks, which its profiler also uses. Unlike a hook or a function
// mode, they do not change which kernels run. The four functions that this needs are looked up in
// the loaded library, so that layerprof builds without PyTorch.

#include <dlfcn.h>
#include <pybind11/pybind11.h>

#include <array>
#include <cstdint>
#include <memory>

#include "harness/worker/segment_log.hpp"

namespace layerprof {

class torch_markers_t {
 public:
  static void define_class(pybind11::module_& module) {
    pybind11::class_<torch_markers_t>(module, "TorchMarkers")
        .def(pybind11::init())
        .def("begin_call", &torch_markers_t::begin_call)
        .def("end_forward", &torch_markers_t::end_forward)
        .def("end_call", &torch_markers_t::end_call)
        .def("enter_module", &torch_markers_t::enter_module)
        .def("enter_segment", &torch_markers_t::enter_segment)
        .def("find_backward_segment", &torch_markers_t::find_backward_segment)
        .def("get_position", &torch_markers_t::get_position);
  }

  void begin_call() {
    active = this;
    scope_ = depth_ = 0;
    forward_spans_.clear();
    log_.begin_call();
    callback_handle_ = add_callback_({begin_operator, end_operator});
    enter_forward("");
  }

  // What follows belongs to no segment, until enter_segment().
  void end_forward() {
    if (std::exchange(active, nullptr) == nullptr) return;
    enter_segment(segment_log_t::no_segment);
    remove_callback_(callback_handle_);
  }

  void end_call() {
    end_forward();
    log_.end_call();
  }

  // Returns the previous scope. A module that an operator calls is part of that operator.
  int enter_module(int scope) {
    const int previous_scope = std::exchange(scope_, scope);
    if (active != nullptr && depth_ == 0) enter_forward("");
    return previous_scope;
  }

  void enter_segment(int segment) {
    segment_ = segment;
    ++mark_count_;
    log_.mark(segment);
  }

  // Returns the backward counterpart of the segment that created the autograd node with
  // `sequence_number`, or that of the first segment if the node is older than the call.
  int find_backward_segment(std::uint64_t sequence_number) {
    const auto next = std::ranges::upper_bound(forward_spans_, sequence_number, {},
                                               &forward_span_t::sequence_number);
    segment_label_t label =
        log_.get_label((next == forward_spans_.begin() ? *next : next[-1]).segment);
    label.is_backward = true;
    return log_.intern_segment(label);
  }

  // Returns the current segment's label and a number that identifies this visit to it, or None.
  pybind11::object get_position() const {
    if (segment_ == segment_log_t::no_segment) return pybind11::none();
    const auto& [scope, name, is_backward] = log_.get_label(segment_);
    return pybind11::make_tuple(pybind11::make_tuple(scope, name, is_backward), mark_count_);
  }

 private:
  // The layout of at::RecordFunctionCallback. Both functions receive an at::RecordFunction.
  struct callback_t {
    std::unique_ptr<char> (*begin)(const void* record);  // returns no context
    void (*end)(const void* record, void* context);
    double sampling_probability = 1;
    // One flag for each at::RecordScope, and then the options. The first scope is that of
    // operators.
    std::array<bool, 16> flags = {true};
  };

  struct forward_span_t {
    std::uint64_t sequence_number;  // of the next autograd node, when the span began
    int segment;
  };

  template <class Function>
  static Function* find_function(const char* symbol) {
    void* library = dlopen("libtorch_cpu.so", RTLD_NOW | RTLD_NOLOAD);
    void* function = library != nullptr ? dlsym(library, symbol) : nullptr;
    if (function == nullptr)
      throw std::runtime_error(std::string("this build of PyTorch does not export ") + symbol);
    return reinterpret_cast<Function*>(function);
  }

  // An operator that another one calls is part of its caller.
  static std::unique_ptr<char> begin_operator(const void* record) {
    if (active != nullptr && active->depth_++ == 0)
      active->enter_forward(active->get_name_(record));
    return nullptr;
  }

  static void end_operator(const void* /*record*/, void* /*context*/) {
    if (active != nullptr && --active->depth_ == 0) active->enter_forward("");
  }

  void enter_forward(const char* name) {
    const int segment = log_.intern_segment({scope_, name, false});
    forward_spans_.push_back({peek_sequence_number_(), segment});
    enter_segment(segment);
  }

  // During a forward pass, on the thread that runs it.
  static inline thread_local torch_markers_t* active = nullptr;

  std::uint64_t (*add_callback_)(callback_t) = find_function<std::uint64_t(callback_t)>(
      "_ZN2at22addThreadLocalCallbackENS_22RecordFunctionCallbackE");
  void (*remove_callback_)(std::uint64_t) =
      find_function<void(std::uint64_t)>("_ZN2at14removeCallbackEm");
  const char* (*get_name_)(const void*) =
      find_function<const char*(const void*)>("_ZNK2at14RecordFunction4nameEv");
  std::uint64_t (*peek_sequence_number_)() =
      find_function<std::uint64_t()>("_ZN2at15sequence_number4peekEv");

  segment_log_t& log_ = get_segment_log();
  std::uint64_t callback_handle_ = 0;
  int scope_ = 0, depth_ = 0, segment_ = segment_log_t::no_segment;
  size_t mark_count_ = 0;
  std::vector<forward_span_t> forward_spans_;
};

}  // namespace layerprof
