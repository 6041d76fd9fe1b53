#include "harness/tracer/team.hpp"

#include <omp.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <ctime>
#include <mutex>
#include <ranges>

#include "harness/tracer/libgomp_model.hpp"
#include "harness/tracer/uninstrumented_code.hpp"
#include "harness/tracer/watchdog.hpp"

namespace layerprof {

[[gnu::tls_model("local-exec")]] constinit thread_local open_spans_t open_spans;
[[gnu::tls_model("local-exec")]] constinit thread_local traced_thread_t* current_thread = nullptr;
team_t* traced_team = nullptr;

namespace {

using std::chrono::steady_clock;

// Bounds the trace after a thread has stopped, since the others may be spinning on that thread.
constexpr size_t max_turns_after_stop = 4096;

[[noreturn]] void reply_and_exit(const json& reply) {
  static std::mutex exit_mutex;  // the watchdog thread may call this concurrently
  exit_mutex.lock();
  send_reply(reply);
  _exit(0);
}

}  // namespace

void abort_trace(const std::string& message) {
  reply_and_exit({{"error", message}});
}

// Without a cache to simulate, neither the order nor the number of one thread's accesses matters,
// so spans stay open longer and repeated accesses are skipped.
traced_thread_t::traced_thread_t(team_t& team, size_t number,
                                 const std::optional<machine_t>& machine)
    : line_bytes_(machine ? machine->line_bytes : block_bytes),
      max_span_bytes_(std::min(line_bytes_, block_bytes)),
      window_bytes_((machine ? std::min<size_t>(machine->l1.ways, 4) : 256) *
                    sizeof(access_span_t)),
      skips_repeats_(!machine),
      team_(team),
      number_(number) {
  sem_init(&turn_semaphore_, 0, 0);
}

[[gnu::always_inline]] inline void traced_thread_t::start_span(const access_span_t& span) {
  access_span_t* slot = &spans_[recorded_count_++];
  *slot = span;
  open_spans.by_instruction[span.instruction % open_spans.by_instruction.size()] = slot;
  open_spans.newest = reinterpret_cast<pointer_t>(slot);
}

void traced_thread_t::record_access(pointer_t instruction, pointer_t begin, size_t bytes,
                                    access_kind_t kind) {
  // Every 16th repeat is recorded, so that a spinning thread fills its buffer and yields its turn.
  if (skips_repeats_ && open_spans.contains(instruction, begin, bytes) && ++repeat_count_ % 16 != 0)
    return;
  if (recorded_count_ == spans_.size() || bytes == 0 ||
      ((begin + bytes - 1) ^ begin) >= max_span_bytes_) [[unlikely]]
    return record_split_access(instruction, begin, bytes, kind);
  start_span({instruction, begin, begin + bytes, static_cast<std::uint8_t>(bytes), kind});
}

[[gnu::noinline]] void traced_thread_t::record_split_access(pointer_t instruction, pointer_t begin,
                                                            size_t bytes, access_kind_t kind) {
  for (const pointer_t end = begin + bytes; begin < end;) {
    if (recorded_count_ == spans_.size()) [[unlikely]]
      team_.synchronize(*this);
    const pointer_t span_end = std::min(end, (begin | (max_span_bytes_ - 1)) + 1);
    start_span({instruction, begin, span_end, static_cast<std::uint8_t>(span_end - begin), kind});
    begin = span_end;
  }
}

void traced_thread_t::record_libgomp_accesses(size_t team_size) {
  const auto record_lines = [&](size_t first_line, size_t line_count, access_kind_t kind) {
    record_access(reinterpret_cast<pointer_t>(&omp_get_thread_num) + 1,
                  reinterpret_cast<pointer_t>(&libgomp_model::data[first_line * line_bytes_]),
                  line_count * line_bytes_, kind);
  };
  libgomp_model::for_each_access(number_, team_size, record_lines);
}

team_t::team_t(simulation_t& simulation, const std::optional<machine_t>& machine,
               const options_t& options)
    : simulation(simulation),
      scheduler_(options.schedule_index),
      stall_timeout_(std::chrono::duration_cast<steady_clock::duration>(options.stall_timeout)) {
  for (size_t number = 0; number < options.threads; ++number)
    threads_.emplace_back(*this, number, machine);
}

void team_t::trace(const std::function<void()>& call) {
  const auto on_stall = [this] {
    exit_as_stopped(
        make_unsupported_reason("a thread that blocks or spins in uninstrumented code"));
  };
  const std::jthread watchdog =
      start_watchdog(stall_timeout_, [this] { return read_progress(); }, on_stall);
  uninstrumented_code::disable_execution();
  untraced_thread_wrote = false;
  traced_team = this;
  simulation.register_thread_stack();
  current_thread = &threads_[0];
  synchronize(threads_[0]);
  try {
    call();
  } catch (const std::exception& error) {
    abort_trace(error.what());
  }
  synchronize(threads_[0]);
  current_thread = nullptr;
  traced_team = nullptr;
  uninstrumented_code::enable_execution();
}

// Returns a value that changes whenever the trace advances. The watchdog thread calls this, so the
// loads are atomic.
size_t team_t::read_progress() const {
  const auto load = [](const size_t& word) { return __atomic_load_n(&word, __ATOMIC_RELAXED); };
  size_t progress = load(turn_count_);
  for (const traced_thread_t& traced : threads_) progress += load(traced.recorded_count_);
  // A team of one cannot be spinning on another thread, so its CPU time counts as progress.
  return progress + (scheduler_.team_size() == 1 ? std::clock() / (CLOCKS_PER_SEC / 10) : 0);
}

void team_t::stop_thread(traced_thread_t& traced, const json& stop_reason) {
  if (stop_reason_.is_null()) {
    stop_reason_ = stop_reason;
    max_turn_count_ = turn_count_ + max_turns_after_stop;
  }
  scheduler_.stop_thread(traced.number_);
  pass_turn(traced);
  for (;;) pause();
}

void team_t::exit_as_stopped(const json& stop_reason) {
  json reply = build_reply("stopped");
  reply["stop_reason"] = stop_reason_.is_null() ? stop_reason : stop_reason_;
  reply_and_exit(reply);
}

void team_t::check_stop_conditions() {
  if (++turn_count_ > max_turn_count_) exit_as_stopped(stop_reason_);
  if (untraced_thread_wrote) {
    exit_as_stopped(make_unsupported_reason("threads that are not OpenMP's"));
  }
}

json team_t::build_reply(const char* status) const {
  json reply = {
      {"status", status},
      {"regions", has_multiple_writers_.size()},
      {"shared_regions", std::ranges::count(std::views::values(has_multiple_writers_), true)},
      {"max_team_size", max_team_size_},
      {"schedule_count", scheduler_.schedule_count()},
      {"is_schedule_abandoned", scheduler_.is_schedule_abandoned()},
      {"fences", has_fences_}};
  simulation.add_to_reply(reply);
  return reply;
}

void team_t::report_crash(traced_thread_t& traced, int signal) {
  if (traced.recorded_count_ == 0) reply_and_exit(build_reply("crashed"));
  const batch_t batch{traced.number_, traced.spans_.data()};
  simulation.replay({&batch, 1}, traced.recorded_count_, scheduler_.team_size() > 1);
  const auto site =
      simulation.get_site_index(traced.spans_[traced.recorded_count_ - 1].instruction);
  json reply = build_reply("crashed");
  reply["crash"] = {{"signal", strsignal(signal)}, {"thread", traced.number_}, {"site", site}};
  reply_and_exit(reply);
}

void team_t::synchronize(traced_thread_t& traced) {
  pass_turn(traced);
  wait_for_turn(traced);
}

void team_t::wait_for_turn(traced_thread_t& traced) {
  while (sem_wait(&traced.turn_semaphore_) != 0) continue;
  traced.recorded_count_ = traced.replayed_count_ = 0;
  open_spans.window_bytes = traced.window_bytes_;
  open_spans.max_span_bytes = traced.max_span_bytes_;
}

void team_t::begin_implicit_task(size_t thread, size_t team_size) {
  if (thread != 0) {
    while (team_size > threads_.size()) pause();  // thread 0 is about to reply "team_too_large"
    wait_for_turn(threads_[thread]);
    simulation.register_thread_stack();
    current_thread = &threads_[thread];
    return current_thread->record_libgomp_accesses(team_size);
  }
  max_team_size_ = std::max(max_team_size_, team_size);
  if (team_size > threads_.size()) reply_and_exit(build_reply("team_too_large"));
  scheduler_.begin_region(team_size);
  order_all_accesses();
  simulation.take_writers();
  threads_[0].record_libgomp_accesses(team_size);
}

void team_t::end_implicit_task(traced_thread_t& traced) {
  scheduler_.finish_implicit_task(traced.number_);
  if (traced.number_ != 0) current_thread = nullptr;
  pass_turn(traced);
}

void team_t::end_region(traced_thread_t& primary_thread, const void* code) {
  wait_for_turn(primary_thread);
  has_multiple_writers_[code] |= std::popcount(simulation.take_writers()) > 1;
}

void team_t::reach_barrier(traced_thread_t& traced) {
  scheduler_.reach_barrier(traced.number_);
  pass_turn(traced);
}

void team_t::wait_for_lock(traced_thread_t& traced, const void* lock) {
  scheduler_.wait_for_lock(traced.number_, lock);
  synchronize(traced);
  scheduler_.resume_thread(traced.number_);
}

void team_t::acquire_lock(traced_thread_t& traced, const void* lock) {
  scheduler_.acquire_lock(traced.number_, lock);
  acquire(traced, lock);
}

void team_t::release_lock(traced_thread_t& traced, const void* lock, bool orders_accesses) {
  synchronize(traced);
  scheduler_.release_lock(lock);
  if (orders_accesses) release(traced, lock);
}

void team_t::wait_for_chunk(traced_thread_t& traced) {
  scheduler_.wait_for_chunk(traced.number_, steady_clock::now() + stall_timeout_);
  synchronize(traced);
  scheduler_.resume_thread(traced.number_);
}

bool team_t::wait(traced_thread_t& traced, const void* object, const deadline_t& deadline) {
  scheduler_.wait_for_signal(traced.number_, object, deadline);
  synchronize(traced);
  return scheduler_.resume_thread(traced.number_);
}

void team_t::wake(traced_thread_t& traced, const void* object) {
  synchronize(traced);
  scheduler_.signal_waiters(object);
}

void team_t::acquire(const traced_thread_t& traced, const void* object) {
  if (race_detector_t* detector = simulation.race_detector())
    detector->acquire(traced.number_, object);
}

void team_t::release(const traced_thread_t& traced, const void* object) {
  if (race_detector_t* detector = simulation.race_detector())
    detector->release(traced.number_, object);
}

void team_t::order_all_accesses() {
  if (race_detector_t* detector = simulation.race_detector()) detector->record_barrier();
}

void team_t::pass_turn(const traced_thread_t& previous) {
  const auto is_fully_replayed = [this](size_t thread) {
    return threads_[thread].replayed_count_ == threads_[thread].recorded_count_;
  };
  open_spans.newest = open_spans_t::none;
  for (;;) {
    check_stop_conditions();
    // A thread that recorded nothing is considered last, or a polling thread would starve the rest.
    const size_t first_thread = previous.number_ + (previous.recorded_count_ == 0 ? 1 : 0);
    if (const auto next = scheduler_.select_next_thread(first_thread, is_fully_replayed)) {
      sem_post(&threads_[*next].turn_semaphore_);
      return;
    }
    if (!replay_pending_spans()) unblock_team();
  }
}

// Called when no thread is runnable and every recorded span has been replayed.
void team_t::unblock_team() {
  using enum thread_scheduler_t::resolution_t;
  switch (scheduler_.resolve_blocked_team()) {
    case barrier_released:
      return order_all_accesses();
    case chunk_reassigned:
      return;
    case timeout_pending:
      usleep(100);
      return;
    case unsignaled_wait:
      exit_as_stopped(make_unsupported_reason("a wait that no OpenMP thread signals"));
    case deadlock:
      abort_trace("the kernel's threads deadlock");
  }
}

// Replays the threads' pending spans in lockstep until one thread has none left. Returns false if
// there were none.
bool team_t::replay_pending_spans() {
  std::array<batch_t, max_simulated_threads> batches;
  const size_t team_size = scheduler_.team_size();
  size_t batch_count = 0, span_count = ~size_t{0};
  for (size_t thread = 0; thread < team_size; ++thread) {
    const traced_thread_t& traced = threads_[thread];
    if (traced.replayed_count_ == traced.recorded_count_) continue;
    batches[batch_count++] = {thread, &traced.spans_[traced.replayed_count_]};
    span_count = std::min(span_count, traced.recorded_count_ - traced.replayed_count_);
  }
  if (batch_count == 0) return false;
  simulation.replay({batches.data(), batch_count}, span_count, team_size > 1);
  if (simulation.is_out_of_memory())
    abort_trace("the trace needs more memory than is free; use fewer threads or a smaller shape");
  if (simulation.should_truncate()) reply_and_exit(build_reply("truncated"));
  for (size_t k = 0; k < batch_count; ++k)
    threads_[batches[k].thread].replayed_count_ += span_count;
  return true;
}

}  // namespace layerprof
