#pragma once

#include <memory>

#include "harness/memory/hierarchy.hpp"
#include "harness/memory/reuse.hpp"
#include "harness/tracer/access_plots.hpp"
#include "harness/tracer/address_map.hpp"
#include "harness/worker/protocol.hpp"

namespace layerprof {

// Statistics of each thread's accesses to each tensor. Sweeps do not request them; `layerprof
// trace` does.
class tensor_profile_t {
 public:
  struct event_t {
    const access_t& access;
    access_result_t outcome;
    size_t tensor;
    size_t offset;  // in bytes; the simulated address for memory outside named buffers
    size_t accesses;
    bool parallel;
  };

  struct options_t {
    bool plot_accesses;
    std::optional<window_t> window{};
  };

  tensor_profile_t(const machine_t& machine, size_t threads, size_t tensors,
                   const options_t& options);

  void add(const event_t& event);
  void add_to_reply(const address_map_t& addresses, json& reply);

 private:
  struct traffic_t {
    size_t bytes_read = 0, bytes_written = 0;
    small_chunk_array_t<mask_t> touched;  // by block
  };

  struct usage_t {
    size_t accesses = 0;
    traffic_t serial, parallel;
    size_t cold = 0, capacity = 0, conflict = 0, true_sharing = 0, false_sharing = 0;
    size_t l2_misses = 0, l3_misses = 0;
    reuse_distance_t distance;  // counting only this tensor's lines
    reuse_histogram_t reuse;
  };

  size_t& select_miss_counter(usage_t& usage, const access_result_t& outcome,
                              size_t distance) const;
  json build_usage_record(usage_t& usage);
  size_t count_shared_lines(const small_chunk_array_t<mask_t>& touched);

  machine_t machine_;
  size_t time_ = 0;
  std::vector<std::vector<usage_t>> usage_;  // by thread, then tensor
  std::vector<reuse_distance_t> distance_by_core_;
  std::vector<reuse_histogram_t> reuse_by_thread_;
  sparse_array_t<mask_t> threads_by_line_;
  std::optional<access_plots_t> plots_;
};

}  // namespace layerprof
