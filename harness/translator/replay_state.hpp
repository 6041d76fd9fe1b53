#pragma once

#include <memory>
#include <vector>

#include "harness/translator/block.hpp"
#include "harness/translator/branch_predictor.hpp"
#include "harness/translator/interface.hpp"

namespace layerprof::translator {

inline constexpr uint8_t no_index = 255;
inline constexpr uint32_t no_site = UINT32_MAX;

// One guest thread's records, and how far they have been replayed.
struct replay_state_t {
  bool has_records() const { return next_record != records.size(); }

  std::vector<uint64_t> records;
  size_t next_record = 0;
  uint64_t next_iteration = 0;  // within that record, if it is a loop's
  uint64_t clock = 0;           // simulated time, in instructions
  uint64_t fs_base = 0;
  uint8_t index = no_index;  // of the simulated thread
  counts_t* counts = nullptr;

  std::unique_ptr<branch_predictor_t> predictor;
  const block_t* previous_block = nullptr;  // the next record shows where its branch went
  uint32_t caller_site = no_site;           // of the last call outside the system's libraries

  // A site that shares a line in consecutive turns is contended. The thread then takes turns of one
  // record or iteration until this time, since longer turns would hide most of the sharing misses.
  uint64_t contended_until = 0;
  uint64_t turn = 0;
  struct sharing_event_t {
    uint32_t site = no_site;
    uint32_t streak = 0;  // of turns with such an event
    uint64_t line = 0, turn = 0;
  };
  std::array<sharing_event_t, 32> sharing_events;  // by site
  std::array<uint64_t, 4> shared_stream_ends{};  // the last lines of recent runs of sharing misses
};

}  // namespace layerprof::translator
