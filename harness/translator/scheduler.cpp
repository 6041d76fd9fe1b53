#include "harness/translator/scheduler.hpp"

#include <immintrin.h>

#include <algorithm>

#include "harness/translator/attach.hpp"
#include "harness/translator/events.hpp"
#include "harness/translator/heap.hpp"
#include "harness/translator/kernel_thread.hpp"

namespace layerprof::translator {
namespace {

// All times are simulated, in instructions.
constexpr uint64_t turn_time = 256;  // how far a thread may run ahead of the next one
constexpr uint64_t max_turn_time = 1 << 16;
// About the latency of `pause`, 140 cycles since Skylake, at two instructions per cycle.
constexpr uint64_t spin_point_time = 256;
constexpr size_t steps_per_limit_check = 1024;

}  // namespace

void scheduler_t::run() {
  // A thread can take a vacant scheduler over just after it was sent another host call.
  if (self_.commands != 0) return leave();
  for (size_t step_count = 1; !has_left_; ++step_count) {
    if (session_.is_ending()) {
      _writefsbase_u64(self_.cpu.fs_base);
      return detach_threads(session_);
    }
    if (events.get_count() != session_.handled_event_count) handle_events();
    if (step_count % steps_per_limit_check == 0) check_limits();
    step();
  }
  _writefsbase_u64(self_.cpu.fs_base);
}

void scheduler_t::step() {
  guest_thread_t* earliest = nullptr;
  uint64_t earliest_clock = UINT64_MAX, second_clock = UINT64_MAX;
  for (guest_thread_t* thread : session_.threads) {
    const thread_schedule_t& schedule = *thread->schedule;
    if (schedule.state != thread_state_t::runnable) continue;
    const uint64_t clock = schedule.replay.clock;
    second_clock = std::min(second_clock, std::max(clock, earliest_clock));
    earliest = clock < earliest_clock ? thread : earliest;
    earliest_clock = std::min(clock, earliest_clock);
  }
  if (earliest == nullptr) return wait_for_event();
  session_.now = std::max(session_.now, earliest_clock);
  is_only_runnable_ = second_clock == UINT64_MAX;
  const replay_state_t& replay = earliest->schedule->replay;
  if (!replay.has_records()) return continue_thread(*earliest);
  session_.replay(*earliest, std::min(second_clock, earliest_clock + max_turn_time) +
                                 (replay.clock < replay.contended_until ? 0 : turn_time));
}

void scheduler_t::wait_for_event() {
  const int64_t deadline = std::min(expire_futex_waits(), session_.options.deadline);
  const auto is_runnable = [](const guest_thread_t* thread) {
    return thread->schedule->state == thread_state_t::runnable;
  };
  if (std::ranges::any_of(session_.threads, is_runnable)) return;
  events.wait(session_.handled_event_count, deadline);
  check_limits();
}

void scheduler_t::handle_events() {
  session_.handled_event_count = events.get_count();
  for (guest_thread_t* thread : session_.threads) {
    if (thread->has_finished_call.exchange(false)) make_runnable(*thread);
    if (thread->schedule->state == thread_state_t::waiting_on_futex && thread->has_signal != 0)
      interrupt_futex_wait(*thread);
  }
}

void scheduler_t::check_limits() {
  expire_futex_waits();
  if (get_heap_bytes() > session_.options.memory_limit) session_.fail(failure_t::memory_limit);
  if (get_nanoseconds() >= session_.options.deadline) session_.fail(failure_t::timeout);
}

void scheduler_t::make_runnable(guest_thread_t& thread) {
  thread.schedule->state = thread_state_t::runnable;
  thread.schedule->replay.clock = std::max(thread.schedule->replay.clock, session_.now);
}

// Every exit leaves the pc at an instruction that has not been executed, so a pending exit can be
// dropped in order to deliver a signal or to detach.
void scheduler_t::continue_thread(guest_thread_t& thread) {
  thread_schedule_t& schedule = *thread.schedule;
  if (thread.has_signal != 0) {
    schedule.pending_exit = exit_kind_t::none;
    schedule.replay.previous_block = nullptr;
    if (!session_.signals.deliver(thread)) session_.fail(failure_t::fault, thread.cpu.pc);
    return;
  }
  if (std::exchange(schedule.needs_mask_update, false))
    return run_host_call(thread, {host_call_t::kind_t::apply_mask});
  switch (schedule.pending_exit) {
    case exit_kind_t::system_call:
      schedule.pending_exit = exit_kind_t::none;
      return handle_system_call(thread);
    case exit_kind_t::pop_flags:
      return emulate_pop_flags(thread);
    case exit_kind_t::spin:
      schedule.pending_exit = exit_kind_t::none;
      return handle_spin_point(thread);
    case exit_kind_t::atomic:
      if (schedule.spin_detector.is_retry(thread.cpu)) handle_spin_point(thread);
      return execute(thread);
    default:
      return execute(thread);
  }
}

void scheduler_t::execute(guest_thread_t& thread) {
  thread_schedule_t& schedule = *thread.schedule;
  if (session_.code.needs_flush()) return session_.flush_code();
  if (std::exchange(fs_base_, thread.cpu.fs_base) != thread.cpu.fs_base) _writefsbase_u64(fs_base_);
  schedule.pending_exit = session_.code.execute(
      thread.cpu, schedule.pending_exit == exit_kind_t::atomic, is_only_runnable_);
  if (schedule.pending_exit == exit_kind_t::fault)
    return session_.fail(failure_t::fault, thread.cpu.pc);
  if (schedule.pending_exit == exit_kind_t::unsupported_instruction)
    return session_.fail(failure_t::unsupported_instruction, thread.cpu.pc);

  const std::span records = session_.code.buffer().get_records();
  if (!session_.is_counting) {
    schedule.replay.clock += records.size() + 1;  // any progress keeps the turns fair
    return;
  }
  schedule.replay.records.assign(records.begin(), records.end());
  schedule.replay.next_record = 0;
  schedule.replay.fs_base = thread.cpu.fs_base;
  schedule.spin_detector.observe(records, session_.code.blocks());
}

void scheduler_t::handle_spin_point(guest_thread_t& thread) {
  replay_state_t& replay = thread.schedule->replay;
  replay.clock += spin_point_time;
  thread.schedule->spin_detector.reach_spin_point(
      [&](uint32_t block_index) { session_.replayer.count_as_spinning(replay, block_index); });
}

void scheduler_t::emulate_pop_flags(guest_thread_t& thread) {
  constexpr uint64_t user_flags = 0x204cd5;  // the status flags, DF, NT and ID
  cpu_state_t& cpu = thread.cpu;
  uint64_t flags = 0;
  uint8_t opcode = 0;
  if (!read_guest(cpu.registers[rsp], flags)) return session_.fail(failure_t::fault, cpu.pc);
  if ((flags & trapping_flags) != 0 || !read_guest(cpu.pc, opcode) || opcode != 0x9d)
    return session_.fail(failure_t::unsupported_instruction, cpu.pc);
  cpu.flags = (cpu.flags & ~user_flags) | (flags & user_flags);
  cpu.registers[rsp] += sizeof flags;
  cpu.pc += sizeof opcode;
  thread.schedule->pending_exit = exit_kind_t::none;
}

void scheduler_t::start_host_call(guest_thread_t& thread, host_call_t call) {
  thread.host_call = call;
  thread.schedule->state = thread_state_t::in_host_call;
  if (&thread != &self_) return thread.send(command_t::run_host_call);
  self_.commands |= command_t::run_host_call;
  leave();
}

void scheduler_t::run_host_call(guest_thread_t& thread, host_call_t call) {
  thread.host_call = call;
  if (&thread == &self_) return perform_host_call(thread);
  thread.send(command_t::run_host_call);
  for (uint32_t count = events.get_count(); !thread.has_finished_call.exchange(false);
       count = events.get_count())
    events.wait(count);
}

bool scheduler_t::move_to(guest_thread_t& thread) {
  if (&thread == &self_) return true;
  thread.schedule->pending_exit = exit_kind_t::system_call;
  has_left_ = true;
  thread.send(command_t::run_scheduler);
  return false;
}

void scheduler_t::leave() {
  has_left_ = true;
  for (;;) {
    handle_events();
    const auto idle = std::ranges::find_if(session_.threads, [](const guest_thread_t* thread) {
      return thread->schedule->state != thread_state_t::in_host_call;
    });
    if (idle != session_.threads.end()) return (*idle)->send(command_t::run_scheduler);
    const uint32_t handled_count = session_.handled_event_count;
    is_scheduler_vacant = true;
    // A thread that finished its call just before has not seen the vacancy.
    if (events.get_count() == handled_count || !is_scheduler_vacant.exchange(false)) return;
  }
}

}  // namespace layerprof::translator
