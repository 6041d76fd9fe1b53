#include "harness/translator/replayer.hpp"

#include <cstring>

namespace layerprof::translator {
namespace {

// A repeated string instruction counts as one instruction, but takes the simulated time of one for
// this many bytes.
constexpr uint64_t string_bytes_per_time_unit = 16;

uint64_t compute_offset(const reference_t& reference, const uint64_t* record) {
  return reference.displacement + record[reference.base_slot] +
         record[reference.index_slot] * reference.scale;
}

uint64_t to_address(const reference_t& reference, uint64_t offset, const replay_state_t& thread) {
  return (reference.has_32_bit_address ? static_cast<uint32_t>(offset) : offset) +
         (reference.is_fs_relative ? thread.fs_base : 0);
}

// Returns an element of a vector of signed integers of 4 or 8 bytes.
int64_t read_element(const uint64_t* vector, size_t element_bytes, size_t index) {
  if (element_bytes == 8) return static_cast<int64_t>(vector[index]);
  return static_cast<std::int32_t>(vector[index / 2] >> index % 2 * 32);
}

mask_t read_mask(const reference_t& reference, const uint64_t* record) {
  const uint64_t* slot = record + reference.mask_slot;
  if (!reference.has_vector_mask) return *slot & make_mask(0, reference.element_count);
  mask_t mask = 0;
  for (size_t index = 0; index < reference.element_count; ++index)
    mask |= read_element(slot, reference.bytes, index) < 0 ? make_mask(index, 1) : 0;
  return mask;
}

// Returns the site to which an event at `site` in `block` is attributed.
uint32_t attribute(const replay_state_t& thread, const block_t& block, uint32_t site) {
  return block.charges_caller && thread.caller_site != no_site ? thread.caller_site : site;
}

}  // namespace

replayer_t::replayer_t(const options_t& options, profile_t& profile, block_t* blocks)
    : options_(options), profile_(profile), blocks_(blocks) {
  clear_caches();
}

void replayer_t::clear_caches() {
  if (!options_.machine) return;
  memory_ = nullptr;
  memory_ =
      std::make_unique<memory_model_t>(*options_.machine, options_.records_first_uses, profile_);
  for_each_bit(threads_with_added_cores_, [&](size_t index) { memory_->add_core(index); });
}

void replayer_t::count_as_second_call() {
  if (memory_) memory_->count_as_second_call();
}

void replayer_t::assign_index(replay_state_t& thread, size_t index) {
  thread.index = static_cast<uint8_t>(index);
  thread.counts = &profile_.get_thread_counts(index);
  thread.predictor = std::make_unique<branch_predictor_t>();
  profile_.add_thread(index);
  if (!memory_ || index < options_.team_size || (threads_with_added_cores_ >> index & 1) != 0)
    return;
  threads_with_added_cores_ |= make_mask(index, 1);
  memory_->add_core(index);
}

[[gnu::always_inline]] inline void replayer_t::count_executions(replay_state_t& thread,
                                                                block_t& block, uint64_t count) {
  const auto add_to = [&](counts_t& counts) {
    counts.instructions += count * block.instruction_count;
    counts.accesses += count * block.access_count;
    counts.branches += block.branch_kind != branch_kind_t::none ? count : 0;
  };
  add_to(*thread.counts);
  if (block.charges_caller && thread.caller_site != no_site) [[unlikely]] {
    add_to(profile_.get_site_counts(thread.caller_site));
  } else {
    block.execution_count += count;
  }
}

void replayer_t::count_as_spinning(replay_state_t& thread, uint32_t block_index) {
  block_t& block = blocks_[block_index];
  const auto update = [&](counts_t& counts) {
    const uint64_t moved = std::min<uint64_t>(block.instruction_count, counts.instructions);
    counts.instructions -= moved;
    counts.spin_instructions += moved;
  };
  update(*thread.counts);
  if (block.charges_caller && thread.caller_site != no_site) {
    update(profile_.get_site_counts(thread.caller_site));
  } else if (block.spin_count < block.execution_count) {
    ++block.spin_count;
  }
}

void replayer_t::count_accesses(replay_state_t& thread, uint32_t site, uint64_t count) {
  thread.counts->accesses += count;
  profile_.get_site_counts(site).accesses += count;
}

void replayer_t::count_branch_miss(replay_state_t& thread, const block_t& block) {
  ++thread.counts->branch_misses;
  ++profile_.get_site_counts(attribute(thread, block, block.last_site)).branch_misses;
}

template <replayer_t::caches_t Caches>
void replayer_t::replay_elements(replay_state_t& thread, uint32_t site,
                                 const reference_t& reference, const uint64_t* record) {
  const auto access = [&](uint64_t offset, uint64_t element_count) {
    if constexpr (Caches != caches_t::none) {
      memory_->access<Caches == caches_t::one_core>(
          thread, site, to_address(reference, compute_offset(reference, record) + offset, thread),
          element_count * reference.bytes, reference.is_write);
    }
  };
  if (reference.kind == reference_kind_t::plain) return access(0, 1);
  const mask_t mask = read_mask(reference, record);
  if (mask == 0) return;
  if (reference.kind == reference_kind_t::compressed) return access(0, std::popcount(mask));
  if (reference.kind == reference_kind_t::masked) {
    const uint64_t first = std::countr_zero(mask);
    return access(first * reference.bytes, std::bit_width(mask) - first);
  }
  count_accesses(thread, site, std::popcount(mask));
  for_each_bit(mask, [&](size_t index) {
    const uint64_t element =
        read_element(record + reference.vector_slot, reference.vector_index_bytes, index);
    access(element * reference.vector_scale, 1);
  });
}

template <bool HasOneCore>
[[gnu::always_inline]] inline void replayer_t::replay_chunk(replay_state_t& thread,
                                                            const block_t& block,
                                                            const uint64_t* record,
                                                            int64_t first_iteration,
                                                            uint64_t iteration_count) {
  for (const reference_t& reference : std::span(block.references, block.reference_count)) {
    const uint32_t site = attribute(thread, block, reference.site);
    const uint64_t address = to_address(reference, compute_offset(reference, record), thread) +
                             first_iteration * reference.stride;
    const uint64_t distance = std::abs(reference.stride), extent = (iteration_count - 1) * distance;
    // Gaps that skip no line matter only for telling true from false sharing.
    if (distance <= reference.bytes || (HasOneCore && distance <= memory_->get_line_bytes())) {
      memory_->access<HasOneCore>(thread, site, reference.stride < 0 ? address - extent : address,
                                  extent + reference.bytes, reference.is_write);
      continue;
    }
    for (uint64_t step = 0; step < iteration_count; ++step) {
      memory_->access<HasOneCore>(thread, site, address + step * reference.stride, reference.bytes,
                                  reference.is_write);
    }
  }
}

template <replayer_t::caches_t Caches>
bool replayer_t::replay_loop(replay_state_t& thread, block_t& block, const uint64_t* record,
                             uint64_t clock_limit) {
  // It is negative for a string instruction with the direction flag set.
  const int64_t steps =
      static_cast<int64_t>(record[block.slot_count - 1] - record[block.counter_slot]) /
      block.counter_stride;
  const uint64_t trip_count = std::abs(steps);
  const int64_t lowest_iteration = steps < 0 ? steps + 1 : 0;
  const bool is_string = block.kind == block_kind_t::repeated_string;
  const uint64_t first = thread.next_iteration;
  uint64_t iteration = first;
  while (iteration < trip_count) {
    uint64_t count = trip_count - iteration;
    if constexpr (Caches != caches_t::none) {
      // With more references than ways, a line can be evicted between two iterations that use it.
      const bool is_stepped = !is_string && (block.reference_count > memory_->get_l1_ways() ||
                                             thread.clock < thread.contended_until);
      if (block.reference_count != 0)
        count = std::min<uint64_t>(count, is_stepped ? 1 : block.chunk_iterations);
      replay_chunk<Caches == caches_t::one_core>(
          thread, block, record, lowest_iteration + static_cast<int64_t>(iteration), count);
    }
    iteration += count;
    thread.clock += is_string ? count * block.counter_stride / string_bytes_per_time_unit
                              : count * block.instruction_count;
    if (thread.clock >= clock_limit) break;
  }

  const bool is_finished = iteration == trip_count;
  thread.next_iteration = is_finished ? 0 : iteration;
  if (!is_finished) return false;
  if (is_string) {
    constexpr uint64_t bytes_per_access = 64;
    const uint64_t access_count =
        (trip_count * block.counter_stride + bytes_per_access - 1) / bytes_per_access;
    count_accesses(thread, attribute(thread, block, block.last_site),
                   access_count * block.reference_count);
    count_executions(thread, block, 1);
    ++thread.clock;
  } else {
    count_executions(thread, block, trip_count);
    if (thread.predictor->predict_loop_exit(block.last_site, trip_count))
      count_branch_miss(thread, block);
  }
  return true;
}

template <replayer_t::caches_t Caches>
[[gnu::noinline]] bool replayer_t::replay_general_block(replay_state_t& thread, block_t& block,
                                                        const uint64_t* record,
                                                        uint64_t clock_limit) {
  if (block.kind != block_kind_t::straight)
    return replay_loop<Caches>(thread, block, record, clock_limit);
  for (const reference_t& reference : std::span(block.references, block.reference_count))
    replay_elements<Caches>(thread, attribute(thread, block, reference.site), reference, record);
  count_executions(thread, block, 1);
  thread.clock += block.instruction_count;
  if (block.ends_in_call) thread.caller_site = block.last_site;
  return true;
}

// This loop takes most of the time on code with many branches, so it keeps its counts in locals.
template <replayer_t::caches_t Caches>
void replayer_t::replay_records(replay_state_t& thread, uint64_t clock_limit) {
  const uint64_t* record = thread.records.data() + thread.next_record;
  const uint64_t* const end = thread.records.data() + thread.records.size();
  block_t* const blocks = blocks_;
  memory_model_t* const memory = memory_.get();
  branch_predictor_t& predictor = *thread.predictor;
  const block_t* previous = thread.previous_block;
  memory_model_t::batch_t batch(memory, thread);
  uint64_t packed_counts = 0, clock = thread.clock;
  do {
    block_t& block = blocks[record[0]];
    if (previous != nullptr && previous->branch_kind >= branch_kind_t::conditional) {
      const bool is_miss = previous->branch_kind == branch_kind_t::conditional
                               ? predictor.predict_direction(previous->last_site,
                                                             block.address != previous->end_address)
                               : predictor.predict_target(previous->last_site, block.address);
      if (is_miss) [[unlikely]]
        count_branch_miss(thread, *previous);
    }
    previous = &block;
    if (block.packed_counts != 0) [[likely]] {
      const std::span references(block.references, block.reference_count);
      if constexpr (Caches == caches_t::one_core) {
        for (const reference_t& reference : references)
          batch.add(reference.site, compute_offset(reference, record), reference.bytes);
        batch.flush_if_long();
      } else if constexpr (Caches == caches_t::several_cores) {
        thread.clock = clock;
        for (const reference_t& reference : references) {
          memory->access<false>(thread, reference.site, compute_offset(reference, record),
                                reference.bytes, reference.is_write);
        }
      }
      ++block.execution_count;
      packed_counts += block.packed_counts;
      clock += block.instruction_count;
    } else {
      if (block.kind != block_kind_t::straight) previous = nullptr;
      if constexpr (Caches == caches_t::one_core) batch.flush();
      thread.clock = clock;
      const bool is_finished = replay_general_block<Caches>(thread, block, record, clock_limit);
      clock = thread.clock;
      if (!is_finished) break;
    }
    record += block.slot_count;
  } while (record != end && clock < clock_limit);
  if constexpr (Caches == caches_t::one_core) batch.flush();
  thread.clock = clock;
  thread.previous_block = previous;
  thread.next_record = record - thread.records.data();
  thread.counts->instructions += packed_counts & make_mask(0, packed_count_bits);
  thread.counts->accesses += packed_counts >> packed_count_bits & make_mask(0, packed_count_bits);
  thread.counts->branches += packed_counts >> 2 * packed_count_bits;
}

void replayer_t::replay(replay_state_t& thread, uint64_t clock_limit) {
  const uint64_t start_time = thread.clock;
  ++thread.turn;
  if (!memory_) {
    replay_records<caches_t::none>(thread, clock_limit);
  } else if (memory_->has_one_core()) {
    replay_records<caches_t::one_core>(thread, clock_limit);
  } else {
    replay_records<caches_t::several_cores>(thread, clock_limit);
  }
  profile_.busy_time += thread.clock - start_time;
}

}  // namespace layerprof::translator
