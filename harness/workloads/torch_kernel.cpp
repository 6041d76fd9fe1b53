#include "harness/workloads/torch_kernel.hpp"

#include <algorithm>
#include <format>
#include <fstream>
#include <stdexcept>

#include "harness/worker/protocol.hpp"

namespace layerprof {
namespace {

// Returns PyTorch's name of the buffer's scalar type.
std::string format_dtype(const buffer_t& buffer) {
  const size_t bits = 8 * buffer.scalar_type.bytes;
  switch (buffer.scalar_type.kind) {
    case scalar_type_t::floating_point:
    case scalar_type_t::float16:
      return std::format("float{}", bits);
    case scalar_type_t::bfloat16:
      return "bfloat16";
    case scalar_type_t::signed_integer:
      return std::format("int{}", bits);
    case scalar_type_t::unsigned_integer:
      return std::format("uint{}", bits);
    case scalar_type_t::opaque:
      break;
  }
  return "opaque";
}

const bool added = add_workload_kind(
    {"torch kernel",
     {},
     [](const settings_t& spec) { return std::make_unique<torch_kernel_t>(spec); },
     {}});

}  // namespace

torch_kernel_t::torch_kernel_t(const settings_t& spec)
    : workload_(
          make_workload(spec.text("workload"), parse_settings(json::parse(spec.text("settings"))))),
      settings_text_(spec.text("settings")) {
  for (const json& tensor : json::parse(spec.text("tensors"))) {
    tensors_.push_back({tensor.at("name"), tensor.at("role"), tensor.at("dtype"),
                        tensor.at("shape"), tensor.at("bytes")});
  }
  for (const json& test_case : json::parse(spec.text("cases"))) {
    test_cases_.push_back({test_case.at("description"), test_case.at("paths")});
  }
}

void torch_kernel_t::set_up() {
  workload_->set_up();
  bind_buffers();
  load_inputs(test_cases_.at(0));
}

call_t torch_kernel_t::variant(const std::string& name) {
  workload_->params = params;
  return workload_->variant(name);
}

// A parameter takes the buffer of its name. Inputs and outputs take the other buffers in order.
void torch_kernel_t::bind_buffers() {
  const std::vector<buffer_t> all_buffers = buffers();
  const auto is_parameter = [&](const buffer_t& buffer) {
    return std::ranges::any_of(tensors_, [&](const layer_tensor_t& tensor) {
      return tensor.role == "parameter" && tensor.name == buffer.name;
    });
  };
  std::map<std::string, size_t> next_indices;  // by role
  for (layer_tensor_t& tensor : tensors_) {
    const auto is_match = [&](const buffer_t& buffer) {
      if (tensor.role == "parameter") return buffer.name == tensor.name;
      const use_t use = tensor.role == "input" ? use_t::read : use_t::write;
      return !is_parameter(buffer) && (buffer.use == use || buffer.use == use_t::update);
    };
    size_t index = tensor.role == "parameter" ? 0 : next_indices[tensor.role];
    while (index < all_buffers.size() && !is_match(all_buffers[index])) ++index;
    const std::string description =
        std::format("the layer's {} is {} of shape {}", tensor.name, tensor.dtype, tensor.shape);
    if (index == all_buffers.size()) {
      if (tensor.role == "parameter") continue;
      throw std::invalid_argument(description + ", but buffers() lists no buffer for it");
    }
    const buffer_t& buffer = all_buffers[index];
    const std::string dtype = tensor.dtype == "bool" ? "uint8" : tensor.dtype;
    if (format_dtype(buffer) != dtype || buffer.bytes() != tensor.bytes) {
      throw std::invalid_argument(std::format(
          "{}, but the buffer {} has {} {} values. The layer's settings are {}", description,
          buffer.name, buffer.scalar_count(), format_dtype(buffer), settings_text_));
    }
    tensor.buffer_index = index;
    next_indices[tensor.role] = index + 1;
  }
  for (size_t index = next_indices["output"]; index < all_buffers.size(); ++index) {
    if (all_buffers[index].use != use_t::write) continue;
    throw std::invalid_argument(
        std::format("the layer has no output for the buffer {}; list it as use_t::scratch",
                    all_buffers[index].name));
  }
}

void torch_kernel_t::load_tensors(const test_case_t& test_case, bool are_outputs) {
  const std::vector<buffer_t> all_buffers = buffers();
  for (const layer_tensor_t& tensor : tensors_) {
    if (!tensor.buffer_index || (tensor.role == "output") != are_outputs) continue;
    const buffer_t& buffer = all_buffers.at(*tensor.buffer_index);
    const std::string& path = test_case.paths.at(tensor.name);
    std::ifstream file(path, std::ios::binary);
    if (!file.read(static_cast<char*>(buffer.data), static_cast<std::streamsize>(buffer.bytes()))) {
      throw std::runtime_error(
          std::format("cannot read {} bytes of {} from {}", buffer.bytes(), tensor.name, path));
    }
  }
}

std::vector<torch_kernel_t::test_case_t> torch_kernel_t::list_test_cases() const {
  std::vector<test_case_t> test_cases = test_cases_;
  std::erase_if(test_cases, [&](const test_case_t& test_case) {
    return std::ranges::any_of(tensors_, [&](const layer_tensor_t& tensor) {
      return !tensor.buffer_index &&
             test_case.paths.at(tensor.name) != test_cases_[0].paths.at(tensor.name);
    });
  });
  return test_cases;
}

std::string torch_kernel_t::format_unbound_parameters() const {
  std::string names;
  for (const layer_tensor_t& tensor : tensors_) {
    if (!tensor.buffer_index) names += (names.empty() ? "" : ", ") + tensor.name;
  }
  return names;
}

}  // namespace layerprof
