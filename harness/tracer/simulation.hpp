#pragma once

#include <optional>
#include <set>
#include <span>

#include "harness/memory/hierarchy.hpp"
#include "harness/memory/race_detector.hpp"
#include "harness/tracer/address_map.hpp"
#include "harness/tracer/tensor_profile.hpp"

namespace layerprof {

// Contiguous bytes that one instruction accessed consecutively, `width` bytes at a time.
struct access_span_t {
  pointer_t instruction;
  pointer_t begin, end;
  std::uint8_t width;
  access_kind_t kind;
};

// The next spans to replay for one thread.
struct batch_t {
  size_t thread;
  const access_span_t* spans;
};

// Feeds the interleaved accesses of all threads to the requested models: caches, race detector and
// tensor profile.
class simulation_t {
 public:
  struct options_t {
    size_t threads;
    std::optional<machine_t> machine{};
    bool races;
    std::optional<tensor_profile_t::options_t> profile{};  // requires `machine`
    size_t max_spans, max_memory;
    bool stop_at_first_fault;
  };

  simulation_t(const std::vector<buffer_t>& buffers, const options_t& options);

  // Replays `count` spans of each batch, interleaved round-robin one span at a time.
  void replay(std::span<const batch_t> batches, size_t count, bool parallel);

  void record_allocation(pointer_t begin, size_t bytes);
  void record_deallocation(pointer_t begin) { addresses_.remove(begin); }
  void register_thread_stack() { addresses_.add_stack(); }
  race_detector_t* race_detector() { return race_detector_ ? &*race_detector_ : nullptr; }

  bool should_truncate() const {
    return span_count_ > max_spans_ || (stop_at_first_fault_ && !faults_.empty());
  }
  bool is_out_of_memory();
  // Returns and clears the mask of threads that have written memory. It is tracked only with a race
  // detector.
  mask_t take_writers() { return std::exchange(writers_, 0); }
  std::uint32_t get_site_index(pointer_t instruction);

  // Returns whether the call may have written state that affects the next call. Without a race
  // detector this is unknown, and the result is true.
  bool may_have_written_state() const { return !race_detector_ || wrote_persistent_state_; }

  size_t count_l1_misses() const;
  // Resets the counts, and preserves the cache contents.
  void reset_counts();
  void clear_caches(const machine_t& machine);
  void count_as_second_call();
  void add_to_reply(json& reply);

 private:
  struct counts_t {
    size_t accesses = 0, misses = 0, conflict = 0, true_sharing = 0, false_sharing = 0;
    // Sharing misses on the line after a recently shared one, whose latencies overlap.
    size_t streamed_sharing = 0;
  };

  struct site_t {
    pointer_t instruction;
    counts_t counts{};
    address_map_t::region_t region{};  // the region that it accessed last
    size_t generation = 0;
    size_t shared_tensor = 0, thread = 0, other_thread = 0;  // of its latest false sharing
  };

  // `CachesOnly` is true if there is no race detector or tensor profile.
  template <bool CachesOnly>
  void replay_batches(std::span<const batch_t> batches, size_t count, bool parallel);
  template <bool CachesOnly>
  void replay_span(size_t thread, const access_span_t& span, bool parallel);
  const address_map_t::region_t& get_site_region(site_t& site, pointer_t pointer);
  void count_sharing(site_t& site, const access_span_t& span, size_t thread, sharing_t sharing,
                     size_t other_thread);
  void check_write(const access_t& access, const access_span_t& span);
  void record_stray_write(const access_t& access, const char* kind, size_t tensor);
  void record_race(const access_t& access, const access_span_t& span,
                   const conflicting_access_t& earlier);

  address_map_t addresses_;
  std::optional<hierarchy_t> caches_;
  size_t l2_misses_ = 0, l3_misses_ = 0;  // of all threads
  std::optional<race_detector_t> race_detector_;
  std::optional<tensor_profile_t> profile_;

  size_t max_spans_, max_memory_;
  bool stop_at_first_fault_;
  bool wrote_persistent_state_ = false;
  size_t step_count_ = 0;  // a step replays one span of every thread that has any
  size_t span_count_ = 0, next_memory_check_ = 0;
  mask_t writers_ = 0;
  std::vector<counts_t> threads_;
  std::vector<std::array<pointer_t, 4>> recently_shared_;  // by thread
  std::vector<site_t> sites_{site_t{0}};
  std::unordered_map<pointer_t, std::uint32_t> site_indices_;
  std::array<std::uint32_t, 1024> recent_sites_{};
  json::array_t faults_;  // in order of detection, one per pair of sites
  std::set<std::pair<std::uint32_t, std::uint32_t>> faulty_sites_;
};

}  // namespace layerprof
