#include "harness/translator/memory_model.hpp"

#include <algorithm>
#include <numeric>

namespace layerprof::translator {

memory_model_t::memory_model_t(const machine_t& machine, bool records_first_uses,
                               profile_t& profile)
    : profile_(profile),
      hierarchy_(machine),
      line_shift_(std::countr_zero(machine.line_bytes)),
      l1_ways_(machine.l1.ways),
      max_range_bytes_(std::min(page_bytes, group_lines * machine.line_bytes)),
      recent_line_mask_(std::gcd(machine.l1.lines / machine.l1.ways,
                                 std::max<size_t>(max_range_bytes_ >> line_shift_, 1)) -
                        1) {
  if (records_first_uses) hierarchy_.record_first_uses();
}

[[gnu::always_inline]] inline void memory_model_t::count_misses(replay_state_t& thread,
                                                                uint32_t site, uint64_t address,
                                                                const range_result_t& result) {
  if (result.l1_misses == 0) return;
  const auto add_to = [&](counts_t& counts) {
    counts.l1_misses += std::popcount(result.l1_misses);
    counts.l2_misses += std::popcount(result.l2_misses);
    counts.l3_misses += std::popcount(result.l3_misses);
    counts.conflict += std::popcount(result.conflict);
  };
  add_to(*thread.counts);
  add_to(profile_.get_site_counts(site));
  if ((result.true_sharing | result.false_sharing | result.falsely_invalidated) != 0) {
    count_sharing(thread, site, address, result.true_sharing, result.false_sharing,
                  result.falsely_invalidated);
  }
}

[[gnu::noinline]] void memory_model_t::access_batch(replay_state_t& thread,
                                                    std::span<line_access_t> accesses) {
  const int shift = line_shift_;
  for (line_access_t& access : accesses)
    access.line = pages_.translate(access.line << shift) >> shift;
  hierarchy_.access_batch(
      accesses, thread.index,
      [&] [[gnu::always_inline]] (const line_access_t& access, const range_result_t& result) {
        count_misses(thread, access.site, access.line << shift, result);
      });
}

// Most accesses are hits. Their path makes no call, so it needs no stack frame.
[[gnu::noinline]] void memory_model_t::access_line(replay_state_t& thread, uint32_t site,
                                                   uint64_t address, uint64_t bytes,
                                                   bool is_write) {
  if (!hierarchy_.try_local_hit({pages_.find(address), bytes, site, thread.index, is_write}))
    access_line_fully(thread, site, address, bytes, is_write);
}

[[gnu::noinline]] void memory_model_t::access_line_fully(replay_state_t& thread, uint32_t site,
                                                         uint64_t address, uint64_t bytes,
                                                         bool is_write) {
  const uint64_t simulated = pages_.translate(address);
  count_misses(thread, site, simulated,
               hierarchy_.access_range<true>({simulated, bytes, site, thread.index, is_write}));
}

void memory_model_t::access_lines(replay_state_t& thread, uint32_t site, uint64_t address,
                                  uint64_t bytes, bool is_write) {
  if (has_one_core()) {
    const uint64_t last = (address + bytes - 1) >> line_shift_, mask = recent_line_mask_;
    for (uint64_t line = address >> line_shift_; line <= last; ++line)
      recent_lines_[line & mask] = line;
  }
  while (bytes != 0) {
    const uint64_t range_bytes =
        std::min(bytes, max_range_bytes_ - (address & (max_range_bytes_ - 1)));
    const uint64_t simulated = pages_.translate(address);
    count_misses(
        thread, site, simulated,
        hierarchy_.access_range<false>({simulated, range_bytes, site, thread.index, is_write}));
    address += range_bytes;
    bytes -= range_bytes;
  }
}

void memory_model_t::count_sharing(replay_state_t& thread, uint32_t site, uint64_t address,
                                   mask_t true_sharing, mask_t false_sharing,
                                   mask_t falsely_invalidated) {
  constexpr uint64_t max_turn_gap = 2, min_contended_streak = 4, contended_time = 1024;
  const uint64_t line = address >> line_shift_;
  // True sharing of successive lines is a stream between threads, which needs no short turns.
  replay_state_t::sharing_event_t& event =
      thread.sharing_events[site % thread.sharing_events.size()];
  const bool continues_streak = event.site == site && thread.turn - event.turn <= max_turn_gap &&
                                ((false_sharing | falsely_invalidated) != 0 || event.line == line);
  event = {site, continues_streak ? event.streak + 1 : 1, line, thread.turn};
  if (event.streak >= min_contended_streak) thread.contended_until = thread.clock + contended_time;

  const mask_t sharing = true_sharing | false_sharing;
  if (sharing == 0) return;
  const uint64_t first_line = line / group_lines * group_lines;
  auto& stream_ends = thread.shared_stream_ends;
  auto* stream = std::ranges::find(stream_ends, first_line + std::countr_zero(sharing) - 1);
  const int streamed =
      std::popcount(sharing & sharing << 1) + (stream != stream_ends.end() ? 1 : 0);
  if (stream == stream_ends.end())
    stream = std::shift_right(stream_ends.begin(), stream_ends.end(), 1) - 1;
  *stream = first_line + std::bit_width(sharing) - 1;
  for (counts_t* counts : {thread.counts, &profile_.get_site_counts(site)}) {
    counts->true_sharing += std::popcount(true_sharing);
    counts->false_sharing += std::popcount(false_sharing);
    counts->streamed_sharing += streamed;
  }
}

void memory_model_t::count_as_second_call() {
  hierarchy_.count_as_second_call([this](const hierarchy_t::correction_t& correction) {
    for (counts_t* counts : {&profile_.get_thread_counts(correction.thread),
                             &profile_.get_site_counts(correction.site)}) {
      counts->l2_misses += correction.l2_misses;
      counts->l3_misses += correction.l3_misses;
    }
  });
}

}  // namespace layerprof::translator
