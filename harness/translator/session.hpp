#pragma once

#include "harness/translator/code_cache.hpp"
#include "harness/translator/replayer.hpp"
#include "harness/translator/signals.hpp"

namespace layerprof::translator {

// A guest sends a request_t as a system call with this number, which no kernel has.
inline constexpr int request_system_call = 0x4c50;

// Why a whole-program session reports its counts.
enum class ending_t : uint8_t { exit, exec, failure };

// The state of the translator from `attach` to `detach`. In between, only the kernel thread that
// runs the scheduler uses it.
struct session_t {
  explicit session_t(const options_t& given_options) : options(given_options) {}

  // Replays all records, and makes the profile complete.
  void update_profile();
  void reset_counts();
  void set_counting(bool is_enabled);
  report_t build_report();

  // Replays the thread's records until its clock reaches `clock_limit`. Sets `failure` if there is
  // no index left for it.
  void replay(guest_thread_t& thread, uint64_t clock_limit);
  void flush_code();
  void fail(failure_t reason, uint64_t detail = 0);
  bool is_ending() const { return is_stopping || failure != failure_t::none; }

  options_t options;
  profile_t profile;
  code_cache_t code{profile, options.charges_callers};
  replayer_t replayer{options, profile, code.blocks()};
  signal_table_t signals;

  std::vector<guest_thread_t*> threads;  // in order of creation
  uint64_t now = 0;                      // the highest clock at which a thread has been scheduled
  uint32_t handled_event_count = 0;
  bool is_counting = false, is_stopping = false;
  uint64_t counting_since = 0;
  failure_t failure = failure_t::none;
  uint64_t failure_detail = 0;

  // Set for a whole-program session, which continues in the children of a fork. It is called with
  // the counts since its last call.
  void (*publish_report)(session_t& session, ending_t ending) = nullptr;
  // Since the counts were last reset. Any kernel thread may add to it.
  std::atomic<uint64_t> child_process_count = 0;
};

// The process's current or last session.
inline constinit session_t* current_session = nullptr;

}  // namespace layerprof::translator
