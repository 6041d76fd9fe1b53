#pragma once

#include "harness/worker/protocol.hpp"
#include "harness/workloads/workload.hpp"

namespace layerprof {

// The point that a worker is measuring. Its workload persists between requests, because points that
// differ only in variant or thread count can reuse it.
class fixture_t {
 public:
  // Applies the request's workload, isa, variant and thread count, and starts the OpenMP team.
  void select(const json& request);

  // Forces the next select() to construct a new workload instance.
  void discard() { spec_ = {}; }

  bool has_workload() const { return workload_ != nullptr; }
  workload_t& workload() const { return *workload_; }
  const call_t& call() const { return call_; }

  // Binds the selected variant and its parameters, which running the reference resets.
  void bind_variant();

  // The team size that the check observed. Before the check, the size of OpenMP's default team.
  int team_size() const { return team_size_; }

  // Whether the call starts a parallel region.
  bool is_parallel() const { return is_parallel_; }

  // Whether a call modifies the input of the next call.
  bool needs_restoring() const { return restore_by_set_up_ || !snapshot_.empty(); }

  // Restores the use_t::update buffers to their initial contents: those in `subset`, or all if it
  // is empty.
  void restore(const std::vector<buffer_t>& subset = {});

  // Switches later calls to different input data. Returns false if no input can be changed.
  bool change_input();

  // Switches later calls to input that no earlier call had, and changes integers too. A workload
  // may require integers to be distinct, so the result may be invalid input. Returns whether any
  // integer changed.
  bool advance_input();

  // Whether advance_input() has an integer buffer to change.
  bool has_integer_input() const;

  // Calls set_up() again, and repeats the changes of the input.
  void repeat_set_up();

 private:
  void take_snapshot();

  json spec_;
  std::unique_ptr<workload_t> workload_;
  settings_t params_;
  std::string impl_;
  call_t call_;
  int team_size_ = 0;
  bool is_parallel_ = false;
  bool restore_by_set_up_ = false;           // a call modifies state that buffers() does not list
  int halving_count_ = 0, shift_count_ = 0;  // the changes of the input since set_up()
  std::map<size_t, tensor_t<std::byte>> snapshot_;  // the use_t::update buffers, by index
};

}  // namespace layerprof
