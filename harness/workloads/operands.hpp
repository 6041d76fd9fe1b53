#pragma once

#include "harness/workloads/buffer.hpp"
#include "layers/layer.hpp"

namespace layerprof {

// Returns the tensors that a layer function reads, writes and updates, as workload buffers.
template <class T>
std::vector<buffer_t> make_operand_buffers(const operands_t<T>& operands) {
  std::vector<buffer_t> buffers;
  for (const auto& [use, group] :
       {std::pair(use_t::read, &operands.reads), std::pair(use_t::write, &operands.writes),
        std::pair(use_t::update, &operands.updates)}) {
    for (const auto& [name, tensor] : *group) buffers.emplace_back(name, use, *tensor);
  }
  return buffers;
}

}  // namespace layerprof
