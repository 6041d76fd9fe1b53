#include "harness/translator/attach.hpp"

#include <asm/hwcap2.h>
#include <immintrin.h>
#include <sys/auxv.h>

#include <algorithm>
#include <cerrno>
#include <ranges>

#include "harness/translator/files.hpp"
#include "harness/translator/kernel_thread.hpp"

namespace layerprof::translator {
namespace {

// glibc's SIGSETXID. Its functions do not block this signal, even in a thread that asks to block
// all of them.
constexpr int attach_signal = 33;
constexpr int64_t attach_timeout_nanoseconds = 5'000'000'000;
// The other threads run this many instructions before the calling one does, so that idle threads
// have returned to their waits when counting starts.
constexpr uint64_t settling_time = 100'000;

signal_action_t replaced_action;
guest_thread_t* attaching_thread;  // the caller of start_session
std::atomic<bool> is_attached;

// Never destroyed, since the translator outlives a program's static destructors.
std::vector<guest_thread_t*>& get_retired_threads() {
  static auto* const threads = new std::vector<guest_thread_t*>;
  return *threads;
}

template <class Predicate>
void destroy_retired_threads(Predicate is_unused) {
  std::erase_if(get_retired_threads(), [&](guest_thread_t* thread) {
    if (!is_unused(*thread)) return false;
    thread->destroy();
    return true;
  });
}

// Returns the number of the system call in which the thread is blocked, or -1.
int64_t read_blocking_call(int thread_id) {
  const std::string text = read_file("/proc/self/task/" + std::to_string(thread_id) + "/syscall");
  return !text.empty() && text[0] >= '0' && text[0] <= '9'
             ? static_cast<int64_t>(parse_number(text))
             : -1;
}

// The signal's value is the thread's guest_thread_t, in which rax holds read_blocking_call.
void handle_attach_signal(int signal, siginfo_t* details, void* context) {
  if (details->si_code != SI_QUEUE) {
    if (replaced_action.handler > ignore_handler)
      std::bit_cast<signal_handler_t>(replaced_action.handler)(signal, details, context);
    return;
  }
  auto& thread = *static_cast<guest_thread_t*>(details->si_value.sival_ptr);
  cpu_state_t& cpu = thread.cpu;
  const auto blocking_call = static_cast<int64_t>(cpu.registers[rax]);
  if (!thread.load_context(*static_cast<ucontext_t*>(context))) return;
  cpu.fs_base = _readfsbase_u64();
  // Calls such as poll and nanosleep are not restarted by the kernel, and must not fail with EINTR.
  if (blocking_call >= 0 && cpu.registers[rax] == to_word(-EINTR) && cpu.registers[rcx] == cpu.pc) {
    cpu.registers[rax] = blocking_call;
    cpu.pc -= system_call_bytes;
  }
  if (session_t& session = *current_session; &thread == attaching_thread) {  // the last to attach
    set_signal_action(attach_signal, replaced_action);
    session.signals.intercept_handlers(session.code.buffer());
    is_attached = true;
    thread.commands = command_t::run_scheduler;
  }
  layerprof_call_on_stack(&thread, serve_commands, thread.host_stack.end());
}

guest_thread_t* add_thread(session_t& session, int thread_id) {
  guest_thread_t* thread = guest_thread_t::create();
  if (thread == nullptr) {
    session.fail(failure_t::memory_limit);
    return nullptr;
  }
  thread->thread_id = thread_id;
  session.threads.push_back(thread);
  return thread;
}

void send_attach_signal(guest_thread_t& thread) {
  siginfo_t details{};
  details.si_code = SI_QUEUE;
  details.si_value.sival_ptr = &thread;
  invoke(SYS_rt_tgsigqueueinfo, invoke(SYS_getpid), thread.thread_id, attach_signal, &details);
}

void wait_until_attached(session_t& session, guest_thread_t& thread, int64_t deadline) {
  while (!thread.is_attached) {
    if (!is_thread_alive(thread.thread_id)) {
      std::erase(session.threads, &thread);
      return thread.destroy();
    }
    if (get_nanoseconds() > deadline)
      return session.fail(failure_t::attach_timeout, thread.thread_id);
    const timespec interval{0, 20'000};
    invoke(SYS_nanosleep, &interval, nullptr);
  }
}

// It repeats until it finds no new thread, since a running thread can start another.
void attach_other_threads(session_t& session) {
  const int64_t deadline = get_nanoseconds() + attach_timeout_nanoseconds;
  for (bool has_new_threads = true; has_new_threads && !session.is_ending();) {
    std::vector<guest_thread_t*> added;
    for (const int thread_id : list_thread_ids()) {
      if (std::ranges::contains(session.threads, thread_id, &guest_thread_t::thread_id)) continue;
      guest_thread_t* thread = add_thread(session, thread_id);
      if (thread == nullptr) break;
      thread->cpu.registers[rax] = read_blocking_call(thread_id);
      send_attach_signal(*added.emplace_back(thread));
    }
    for (guest_thread_t* thread : added) wait_until_attached(session, *thread, deadline);
    has_new_threads = !added.empty();
  }
}

void assign_team_indices(session_t& session) {
  const std::span team = session.options.team;
  if (team.size() > max_simulated_threads) return session.fail(failure_t::too_many_threads);
  if (team.empty()) session.replayer.assign_index(session.threads[0]->schedule->replay, 0);
  for (guest_thread_t* thread : session.threads) {
    if (const auto member = std::ranges::find(team, thread->thread_id); member != team.end())
      session.replayer.assign_index(thread->schedule->replay, member - team.begin());
  }
}

void release_threads(session_t& session) {
  for (guest_thread_t* thread : session.threads) retire_thread(*thread);
  // The first thread is released last, because it may then start another session.
  for (guest_thread_t* thread : session.threads | std::views::reverse)
    thread->send(command_t::detach);
}

// Returns whether the threads have been under translation.
bool attach_threads(session_t& session) {
  if ((getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE) == 0 || !session.code.buffer().is_valid() ||
      list_thread_ids().empty()) {
    session.fail(failure_t::unsupported_system);
    return false;
  }
  guest_thread_t* self = attaching_thread =
      add_thread(session, static_cast<int>(invoke(SYS_gettid)));
  if (self == nullptr) return false;

  replaced_action = install_signal_handler(attach_signal, handle_attach_signal, SA_RESTART);
  attach_other_threads(session);
  assign_team_indices(session);
  if (!session.is_ending()) {
    // A thread that has handled the attach signal has left the code that follows has_resumed.
    destroy_retired_threads([](const guest_thread_t& thread) { return thread.has_resumed.load(); });
    self->schedule->replay.clock = settling_time;
    self->cpu.registers[rax] = to_word(-1);
    send_attach_signal(*self);
    if (self->is_attached) return true;
    session.fail(failure_t::attach_timeout, self->thread_id);
  }
  set_signal_action(attach_signal, {.handler = ignore_handler});  // discards it where it is pending
  set_signal_action(attach_signal, replaced_action);
  self->has_resumed = true;
  release_threads(session);
  return false;
}

}  // namespace

void start_session(const options_t& options, void (*publish_report)(session_t&, ending_t)) {
  delete std::exchange(current_session, nullptr);
  session_t& session = *(current_session = new session_t(options));
  session.publish_report = publish_report;
  if (!attach_threads(session) && publish_report != nullptr)
    publish_report(session, ending_t::failure);
}

void send_request(request_t request) {
  if (is_attached) invoke(request_system_call, request);
}

void detach_threads(session_t& session) {
  if (session.publish_report != nullptr) session.publish_report(session, ending_t::failure);
  is_attached = false;
  session.signals.restore_handlers();
  release_threads(session);
}

void retire_thread(guest_thread_t& thread) {
  thread.schedule = nullptr;
  get_retired_threads().push_back(&thread);
}

void destroy_exited_threads() {
  destroy_retired_threads(
      [](const guest_thread_t& thread) { return !is_thread_alive(thread.thread_id); });
}

}  // namespace layerprof::translator
