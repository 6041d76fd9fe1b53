#pragma once

#include "harness/translator/page_map.hpp"
#include "harness/translator/profile.hpp"
#include "harness/translator/replay_state.hpp"

namespace layerprof::translator {

// Passes the guests' accesses to the cache model, and adds the misses to the profile.
class memory_model_t {
 public:
  memory_model_t(const machine_t& machine, bool records_first_uses, profile_t& profile);

  size_t get_line_bytes() const { return size_t{1} << line_shift_; }
  size_t get_l1_ways() const { return l1_ways_; }
  bool has_one_core() const { return hierarchy_.get_core_count() == 1; }
  void add_core(size_t thread) { hierarchy_.add_core(thread); }
  void count_as_second_call();

  // `HasOneCore` must equal has_one_core().
  template <bool HasOneCore>
  [[gnu::always_inline]] void access(replay_state_t& thread, uint32_t site, uint64_t address,
                                     uint64_t bytes, bool is_write) {
    const uint64_t line = address >> line_shift_;
    if ((address + bytes - 1) >> line_shift_ != line)
      return access_lines(thread, site, address, bytes, is_write);
    if (HasOneCore && std::exchange(recent_lines_[line & recent_line_mask_], line) == line) return;
    access_line(thread, site, address, bytes, is_write);
  }

  // Batches one thread's accesses to a model of one core. It must be flushed before any other use
  // of the model. Adding an access takes no branch that depends on the address.
  class batch_t {
   public:
    batch_t(memory_model_t* model, replay_state_t& thread) : model_(model), thread_(thread) {
      if (model == nullptr) return;
      end_ = model->batch_.data();
      line_shift_ = model->line_shift_;
      recent_line_mask_ = model->recent_line_mask_;
    }

    [[gnu::always_inline]] void add(uint32_t site, uint64_t address, uint64_t bytes) {
      uint64_t line = address >> line_shift_;
      add_line(site, line);
      while (line < (address + bytes - 1) >> line_shift_) [[unlikely]] {
        flush_if_long();
        add_line(site, ++line);
      }
    }

    // It must be called after the accesses of each block.
    [[gnu::always_inline]] void flush_if_long() {
      if (end_ >= model_->batch_.data() + flush_size) flush();
    }

    [[gnu::always_inline]] void flush() {
      line_access_t* const begin = model_->batch_.data();
      if (end_ != begin) model_->access_batch(thread_, {begin, end_});
      end_ = begin;
    }

   private:
    static constexpr size_t flush_size = hierarchy_t::max_batch_size - max_block_references - 1;

    [[gnu::always_inline]] void add_line(uint32_t site, uint64_t line) {
      *end_ = {line, site};
      end_ += std::exchange(model_->recent_lines_[line & recent_line_mask_], line) != line;
    }

    memory_model_t* model_;
    replay_state_t& thread_;
    line_access_t* end_ = nullptr;
    int line_shift_ = 0;
    uint64_t recent_line_mask_ = 0;
  };

 private:
  void access_batch(replay_state_t& thread, std::span<line_access_t> accesses);
  void access_line(replay_state_t& thread, uint32_t site, uint64_t address, uint64_t bytes,
                   bool is_write);
  void access_line_fully(replay_state_t& thread, uint32_t site, uint64_t address, uint64_t bytes,
                         bool is_write);
  void access_lines(replay_state_t& thread, uint32_t site, uint64_t address, uint64_t bytes,
                    bool is_write);
  void count_misses(replay_state_t& thread, uint32_t site, uint64_t address,
                    const range_result_t& result);
  void count_sharing(replay_state_t& thread, uint32_t site, uint64_t address, mask_t true_sharing,
                     mask_t false_sharing, mask_t falsely_invalidated);

  profile_t& profile_;
  hierarchy_t hierarchy_;
  page_map_t pages_;
  int line_shift_;
  size_t l1_ways_;
  uint64_t max_range_bytes_;  // a range of this size and alignment lies in one page and one group
  // With one core, another access to the newest line of an L1 set changes nothing. Each element is
  // the newest line of all the sets whose index has these low bits.
  std::array<uint64_t, group_lines> recent_lines_{};
  uint64_t recent_line_mask_;
  std::array<line_access_t, hierarchy_t::max_batch_size> batch_;
};

}  // namespace layerprof::translator
