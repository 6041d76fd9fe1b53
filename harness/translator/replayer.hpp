#pragma once

#include "harness/translator/memory_model.hpp"

namespace layerprof::translator {

// Turns the threads' records into counts.
class replayer_t {
 public:
  replayer_t(const options_t& options, profile_t& profile, block_t* blocks);

  // Makes `thread` the simulated thread `index`.
  void assign_index(replay_state_t& thread, size_t index);

  // Replays at least one record or loop iteration, and continues until the thread's clock reaches
  // `clock_limit` or no record is left.
  void replay(replay_state_t& thread, uint64_t clock_limit);

  // Changes one execution of the block, which has been replayed, from work to spinning.
  void count_as_spinning(replay_state_t& thread, uint32_t block_index);

  void clear_caches();
  void count_as_second_call();

 private:
  enum class caches_t : uint8_t { none, one_core, several_cores };

  template <caches_t Caches>
  void replay_records(replay_state_t& thread, uint64_t clock_limit);
  // For a block without packed_counts. These two return whether the record is finished.
  template <caches_t Caches>
  bool replay_general_block(replay_state_t& thread, block_t& block, const uint64_t* record,
                            uint64_t clock_limit);
  template <caches_t Caches>
  bool replay_loop(replay_state_t& thread, block_t& block, const uint64_t* record,
                   uint64_t clock_limit);
  template <bool HasOneCore>
  void replay_chunk(replay_state_t& thread, const block_t& block, const uint64_t* record,
                    int64_t first_iteration, uint64_t iteration_count);
  template <caches_t Caches>
  void replay_elements(replay_state_t& thread, uint32_t site, const reference_t& reference,
                       const uint64_t* record);

  void count_executions(replay_state_t& thread, block_t& block, uint64_t count);
  void count_accesses(replay_state_t& thread, uint32_t site, uint64_t count);
  void count_branch_miss(replay_state_t& thread, const block_t& block);

  const options_t& options_;
  profile_t& profile_;
  block_t* blocks_;
  std::unique_ptr<memory_model_t> memory_;  // null without options_t::machine
  mask_t threads_with_added_cores_ = 0;
};

}  // namespace layerprof::translator
