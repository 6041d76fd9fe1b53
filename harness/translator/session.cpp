#include "harness/translator/session.hpp"

namespace layerprof::translator {

void session_t::replay(guest_thread_t& thread, uint64_t clock_limit) {
  replay_state_t& state = thread.schedule->replay;
  if (state.index == no_index) [[unlikely]] {
    mask_t used = 0;
    for (const guest_thread_t* other : threads) {
      if (const uint8_t index = other->schedule->replay.index; index != no_index)
        used |= make_mask(index, 1);
    }
    if (~used == 0) return fail(failure_t::too_many_threads);
    replayer.assign_index(state, std::countr_one(used));
  }
  replayer.replay(state, clock_limit);
}

void session_t::update_profile() {
  for (guest_thread_t* thread : threads) {
    if (thread->schedule->replay.has_records()) replay(*thread, UINT64_MAX);
    thread->schedule->replay.previous_block = nullptr;
    thread->schedule->spin_detector.reset();
  }
  code.update_sites();
  if (is_counting) profile.elapsed_time += now - std::exchange(counting_since, now);
}

void session_t::reset_counts() {
  update_profile();
  profile.reset_counts();
  child_process_count = 0;
}

void session_t::set_counting(bool is_enabled) {
  update_profile();
  is_counting = is_enabled;
  counting_since = now;
}

void session_t::flush_code() {
  update_profile();
  code.flush();
}

void session_t::fail(failure_t reason, uint64_t detail) {
  if (failure != failure_t::none) return;
  failure = reason;
  failure_detail = detail;
}

report_t session_t::build_report() {
  if (failure != failure_t::none) return {.failure = failure, .failure_detail = failure_detail};
  return profile.build_report();
}

}  // namespace layerprof::translator
