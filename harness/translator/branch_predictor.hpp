#pragma once

#include <algorithm>
#include <utility>

#include "harness/translator/system.hpp"

namespace layerprof::translator {

// A model of one thread's branch predictor. Each method predicts a branch, learns its outcome, and
// returns whether the prediction was wrong.
class branch_predictor_t {
 public:
  // A tournament predictor (McFarling, "Combining Branch Predictors", 1993): for each branch, a
  // chooser selects between a counter of its own and a counter indexed by the global history.
  [[gnu::always_inline]] bool predict_direction(uint32_t site, bool is_taken) {
    uint8_t& local = local_states_[site % local_states_.size()];
    uint8_t& global = global_counters_[static_cast<uint16_t>(history_ ^ site * site_multiplier)];
    const transition_t next = transitions[local << 3 | global << 1 | static_cast<int>(is_taken)];
    history_ = history_ << 1 | static_cast<int>(is_taken);
    local = next.local;
    global = next.global;
    return next.is_wrong;
  }

  // Predicts the target that last followed the same three indirect targets, or else the branch's
  // last target.
  bool predict_target(uint32_t site, uint64_t address) {
    const auto target = static_cast<uint32_t>(address);
    const uint32_t key = (path_ ^ site) * hash_multiplier;
    const target_t entry = std::exchange(path_targets_[key >> 20], {key, target});
    const uint32_t last = std::exchange(last_targets_[site % last_targets_.size()], target);
    path_ = (path_ << 10 | target * hash_multiplier >> 22) & 0x3fffffff;
    return (entry.key == key ? entry.target : last) != target;
  }

  // For a loop of one block. Only its exit can be mispredicted, and it is unless the loop is short
  // and repeats its last trip count.
  bool predict_loop_exit(uint32_t site, uint64_t trip_count) {
    const auto clamped = static_cast<uint8_t>(std::min<uint64_t>(trip_count, max_trip_count + 1));
    return std::exchange(trip_counts_[site % trip_counts_.size()], clamped) != clamped ||
           trip_count > max_trip_count;
  }

 private:
  static constexpr uint32_t site_multiplier = 0x9e37, hash_multiplier = 0x9e3779b1;
  static constexpr uint64_t max_trip_count = 32;

  struct alignas(4) transition_t {
    uint8_t local;  // the chooser in bits 2 and 3, and the branch's counter in bits 0 and 1
    uint8_t global;
    bool is_wrong;
  };

  struct target_t {
    uint32_t key, target;
  };

  // Indexed by the local state, the global counter and the outcome. All counters have two bits.
  static constexpr std::array<transition_t, 128> transitions = [] {
    const auto step = [](int counter, bool up) {
      return std::clamp(counter + (up ? 1 : -1), 0, 3);
    };
    std::array<transition_t, 128> table{};
    for (int index = 0; index < 128; ++index) {
      const int chooser = index >> 5, local = index >> 3 & 3, global = index >> 1 & 3;
      const bool is_taken = index % 2 != 0;
      const bool is_local_right = (local >= 2) == is_taken,
                 is_global_right = (global >= 2) == is_taken;
      const int next_chooser =
          is_local_right == is_global_right ? chooser : step(chooser, is_global_right);
      table[index] = {static_cast<uint8_t>(next_chooser << 2 | step(local, is_taken)),
                      static_cast<uint8_t>(step(global, is_taken)),
                      !(chooser >= 2 ? is_global_right : is_local_right)};
    }
    return table;
  }();

  uint32_t history_ = 0, path_ = 0;
  std::array<uint8_t, 65536> local_states_{}, global_counters_{};
  std::array<uint8_t, 16384> trip_counts_{};
  std::array<uint32_t, 4096> last_targets_{};
  std::array<target_t, 4096> path_targets_{};
};

}  // namespace layerprof::translator
