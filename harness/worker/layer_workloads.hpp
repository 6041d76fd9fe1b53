#pragma once

#include "harness/workloads/workload.hpp"

namespace layerprof {

// One function of one layer, or the loss.
struct part_t {
  size_t layer;
  std::string layer_type;
  std::string function;
  call_t call;
  std::string variant{};  // the name of the variant behind `call`; empty for the loss
  call_t reference{};     // empty if `call` is the reference
  std::vector<buffer_t> buffers{};
  size_t terms = 1;
  // Set on a layer's first backward function. It scales the incoming gradient so that the weight
  // decay term is not lost in the rounding error of the update.
  call_t balance{};
  // Run around a peer's checked call, to convert the operands to the peer's layout and the outputs
  // back.
  call_t before_call{}, after_call{};
};

// A CNN workload. Its data is seeded, and its layer functions can be run and checked separately.
class cnn_workload_t : public workload_t {
 public:
  // Returns the parts of the most recently selected variant, in execution order.
  virtual std::vector<part_t> get_parts() = 0;

  // Returns the tensors of every allocated layer, with names such as "14.weights", and a training
  // step's "targets".
  virtual std::vector<buffer_t> get_tensors() = 0;

  // Refills every input from another seed, and scales the velocities down by the weight decay.
  virtual void reseed() = 0;

  call_t reference() override { return {}; }  // the references are in the parts
};

}  // namespace layerprof
