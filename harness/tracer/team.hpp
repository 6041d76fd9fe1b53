#pragma once

// Runs a team of real threads in a deterministic order, independent of the OS scheduler.
//
// One thread runs at a time. It records its accesses as spans until its buffer is full or it has to
// synchronize. The buffers of all threads are then replayed in lockstep, as if the threads ran
// concurrently and at equal speed, until a runnable thread's buffer is empty. That thread runs
// next.

#include <semaphore.h>

#include <atomic>
#include <chrono>
#include <deque>
#include <functional>
#include <unordered_map>

#include "harness/tracer/simulation.hpp"
#include "harness/tracer/thread_scheduler.hpp"

namespace layerprof {

class team_t;

// The calling thread's most recent spans, which can still be extended. This is the fast path of
// every access.
struct open_spans_t {
  static constexpr pointer_t none = ~pointer_t{0};

  // Extends a recent span of the same instruction if the access is contiguous with it and in the
  // same line. Such an access must hit, because too few other lines were accessed to evict the
  // line.
  [[gnu::always_inline]] bool try_extend(pointer_t instruction, pointer_t begin, size_t bytes) {
    access_span_t* span = by_instruction[instruction % by_instruction.size()];
    if (newest - reinterpret_cast<pointer_t>(span) >= window_bytes || span->end != begin ||
        span->instruction != instruction || ((begin + bytes - 1) ^ span->begin) >= max_span_bytes)
        [[unlikely]]
      return false;
    span->end = begin + bytes;
    return true;
  }

  // Returns whether a recent span of the same instruction already contains the access.
  bool contains(pointer_t instruction, pointer_t begin, size_t bytes) const {
    const access_span_t* span = by_instruction[instruction % by_instruction.size()];
    return newest - reinterpret_cast<pointer_t>(span) < window_bytes &&
           span->instruction == instruction && span->begin <= begin && begin + bytes <= span->end;
  }

  pointer_t newest = none;    // the address of the most recent span
  size_t window_bytes = 0;    // spans less than this far before `newest` in the buffer are open
  size_t max_span_bytes = 0;  // no span crosses a multiple of this
  std::array<access_span_t*, 1024> by_instruction{};  // the latest span, direct-mapped
};

[[gnu::tls_model("local-exec")]] extern constinit thread_local open_spans_t open_spans;

// One thread of the team, with its buffer of recorded spans.
class traced_thread_t {
 public:
  traced_thread_t(team_t& team, size_t number, const std::optional<machine_t>& machine);
  traced_thread_t(const traced_thread_t&) = delete;
  traced_thread_t& operator=(const traced_thread_t&) = delete;
  ~traced_thread_t() { sem_destroy(&turn_semaphore_); }

  // Starts one span for each cache line of the access.
  void record_access(pointer_t instruction, pointer_t begin, size_t bytes, access_kind_t kind);

  team_t& team() const { return team_; }
  size_t number() const { return number_; }

 private:
  friend class team_t;

  void start_span(const access_span_t& span);
  void record_split_access(pointer_t instruction, pointer_t begin, size_t bytes,
                           access_kind_t kind);
  void record_libgomp_accesses(size_t team_size);

  size_t recorded_count_ = 0, replayed_count_ = 0;
  size_t line_bytes_, max_span_bytes_, window_bytes_;
  bool skips_repeats_;
  size_t repeat_count_ = 0;
  std::array<access_span_t, 2048> spans_{};
  team_t& team_;
  size_t number_;
  sem_t turn_semaphore_{};  // posted when this thread may run
};

// The calling thread while it is being traced, and null otherwise.
[[gnu::tls_model("local-exec")]] extern constinit thread_local traced_thread_t* current_thread;

// Set when a thread outside the team, such as one of a pool that set_up() started, writes memory
// from instrumented code.
inline std::atomic<bool> untraced_thread_wrote;

// Returns the reply's `stop_reason` for a construct that the tracer does not support.
inline json make_unsupported_reason(const std::string& construct) {
  return {{"kind", "unsupported_construct"}, {"construct", construct}};
}

class team_t {
 public:
  struct options_t {
    size_t threads;
    std::optional<size_t> schedule_index;         // see chunk_scheduler_t
    std::chrono::duration<double> stall_timeout;  // how long a thread may make no progress
  };

  // The L1 geometry of `machine` determines how many accesses a span may merge.
  team_t(simulation_t& simulation, const std::optional<machine_t>& machine,
         const options_t& options);

  // Runs `call` on the calling thread, which becomes thread 0.
  void trace(const std::function<void()>& call);
  // `status` is "finished", "stopped", "crashed", "truncated" or "team_too_large".
  json build_reply(const char* status) const;
  // Sends the results so far and exits. Call it when the running thread has crashed.
  [[noreturn]] void report_crash(traced_thread_t& traced, int signal);
  // Suspends a thread permanently, because it has reached something that cannot be traced. The
  // other threads continue for a limited number of turns, since a race among the accesses up to
  // that point is still a real race.
  [[noreturn]] void stop_thread(traced_thread_t& traced, const json& stop_reason);

  // Blocks until all of the thread's recorded accesses are replayed, so that its next action
  // happens at the correct simulated time.
  void synchronize(traced_thread_t& traced);
  void wait_for_turn(traced_thread_t& traced);

  void begin_implicit_task(size_t thread, size_t team_size);
  void end_implicit_task(traced_thread_t& traced);
  void end_region(traced_thread_t& primary_thread, const void* code);
  void reach_barrier(traced_thread_t& traced);

  void wait_for_lock(traced_thread_t& traced, const void* lock);
  void acquire_lock(traced_thread_t& traced, const void* lock);
  // If `orders_accesses` is false, the release creates no happens-before edge.
  void release_lock(traced_thread_t& traced, const void* lock, bool orders_accesses = true);

  void wait_for_chunk(traced_thread_t& traced);
  void record_chunk_assigned() { scheduler_.record_chunk_assigned(); }

  // Blocks until another thread calls wake() on `object`. Returns false if `deadline` expires
  // first.
  bool wait(traced_thread_t& traced, const void* object, const deadline_t& deadline);
  void wake(traced_thread_t& traced, const void* object);

  // A thread's accesses before release() happen before another's accesses after acquire() of the
  // same object. Call synchronize() first.
  void acquire(const traced_thread_t& traced, const void* object);
  void release(const traced_thread_t& traced, const void* object);
  // Fences order accesses in ways that the race detector does not model, so the reply reports them.
  void record_fence() { has_fences_ = true; }

  simulation_t& simulation;

 private:
  void pass_turn(const traced_thread_t& previous);
  bool replay_pending_spans();
  void unblock_team();
  void order_all_accesses();
  void check_stop_conditions();
  size_t read_progress() const;
  [[noreturn]] void exit_as_stopped(const json& stop_reason);

  std::deque<traced_thread_t> threads_;
  thread_scheduler_t scheduler_;
  std::chrono::steady_clock::duration stall_timeout_;
  size_t turn_count_ = 0, max_turn_count_ = ~size_t{0};
  json stop_reason_;  // of the first thread that stopped
  // For each parallel region's code, whether several threads wrote memory in one execution of it.
  std::unordered_map<const void*, bool> has_multiple_writers_;
  size_t max_team_size_ = 1;
  bool has_fences_ = false;
};

// The team that is being traced, or null.
extern team_t* traced_team;

// Sends an error reply with `message` and exits.
[[noreturn]] void abort_trace(const std::string& message);

}  // namespace layerprof
