#pragma once

// A user's workload that computes a layer of a PyTorch model. Its buffers hold tensors that
// layerprof/plan/torch_model/export.py recorded in files.

#include <map>

#include "harness/workloads/workload.hpp"

namespace layerprof {

class torch_kernel_t final : public workload_t {
 public:
  // Inputs of the layer, and the outputs that PyTorch computed from them.
  struct test_case_t {
    std::string description;
    std::map<std::string, std::string> paths;  // of the raw data, by the tensor's name
  };

  // `spec` has the user's `workload` and its `settings`, and the layer's `tensors` and `cases`.
  explicit torch_kernel_t(const settings_t& spec);

  work_t work() override { return workload_->work(); }
  // Also loads the first test case. Throws std::invalid_argument unless the buffers fit the layer.
  void set_up() override;
  std::vector<buffer_t> buffers() override { return workload_->buffers(); }
  call_t variant(const std::string& name) override;
  call_t reference() override { return workload_->reference(); }

  // Returns the cases that change no parameter which the workload lacks. The first is the recorded
  // call.
  std::vector<test_case_t> list_test_cases() const;
  void load_inputs(const test_case_t& test_case) { load_tensors(test_case, false); }
  void load_outputs(const test_case_t& test_case) { load_tensors(test_case, true); }
  // Returns the comma-separated names of the layer's parameters that have no buffer.
  std::string format_unbound_parameters() const;

 private:
  struct layer_tensor_t {
    std::string name;
    std::string role;  // "input", "parameter" or "output"
    std::string dtype;
    std::string shape;
    size_t bytes;
    std::optional<size_t> buffer_index{};
  };

  void bind_buffers();
  void load_tensors(const test_case_t& test_case, bool are_outputs);

  std::unique_ptr<workload_t> workload_;
  std::string settings_text_;
  std::vector<layer_tensor_t> tensors_;
  std::vector<test_case_t> test_cases_;
};

}  // namespace layerprof
