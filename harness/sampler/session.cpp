#include "harness/sampler/session.hpp"

#include <poll.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <random>

namespace layerprof::sampler {
namespace {

constexpr nanoseconds_t one_second = 1'000'000'000;
// Processes that outlive the target are sampled until they have all been idle for this long.
constexpr nanoseconds_t max_idle_time = 2 * one_second;

sigset_t make_child_signal_set() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGCHLD);
  return signals;
}

}  // namespace

void block_child_signal() {
  const sigset_t signals = make_child_signal_set();
  sigprocmask(SIG_BLOCK, &signals, nullptr);
}

session_t::session_t(const std::string& method, const target_t& target) : pid_(target.pid) {
  const sigset_t signals = make_child_signal_set();
  child_signal_fd_ = signalfd(-1, &signals, SFD_NONBLOCK);
  std::string errors;
  for (const auto& [name, create] :
       {std::pair{"perf_event", create_perf_backend}, {"ptrace", create_ptrace_backend}}) {
    if (method != "auto" && method != name) continue;
    try {
      backend_ = create(target, profile_);
      method_ = name;
      return;
    } catch (const std::system_error& error) {
      errors += (errors.empty() ? "" : ", and ") + std::string(error.what());
    }
  }
  throw std::runtime_error(errors.empty() ? "unknown sampling method " + method : errors);
}

std::optional<int> session_t::sample(int input_fd) {
  std::minstd_rand random(static_cast<unsigned>(read_clock()));
  const nanoseconds_t interval = backend_->poll_interval();
  start_time_ = end_time_ = read_clock();
  while (!is_finished()) {
    // The delay varies, so that no periodic program is always seen in one phase.
    const nanoseconds_t deadline =
        read_clock() + interval / 2 + static_cast<nanoseconds_t>(random()) % interval;
    do wait_for_events(deadline, input_fd);
    while (!is_finished() && read_clock() < deadline);
    const nanoseconds_t now = read_clock();
    backend_->take_samples(now - std::exchange(end_time_, now));
  }
  if (exit_status_ && has_children_) end_time_ = get_last_activity();
  const nanoseconds_t deadline = read_clock() + one_second;
  while (!backend_->can_detach() && read_clock() < deadline) wait_for_events(deadline, -1);
  return exit_status_;
}

json session_t::describe() const {
  if (!backend_->conflict().empty()) throw std::runtime_error(backend_->conflict());
  std::vector<time_range_t> ranges = {{0, !has_children_ ? INT64_MAX : end_time_}};
  if (is_input_closed_) {
    ranges.resize(input_.size() / sizeof(time_range_t));
    std::copy_n(input_.data(), ranges.size() * sizeof(time_range_t),
                reinterpret_cast<char*>(ranges.data()));
  }
  json report = describe_profile(profile_, ranges);
  report["method"] = method_;
  report["covers_kernel"] = backend_->covers_kernel();
  const nanoseconds_t overhead = backend_->read_overhead_time();
  report["overhead_time"] = 1e-9 * static_cast<double>(overhead);
  report["attached_time"] = 1e-9 * static_cast<double>(backend_->read_attached_time() - overhead);
  report["seconds"] = 1e-9 * static_cast<double>(end_time_ - start_time_);
  return report;
}

nanoseconds_t session_t::get_last_activity() const {
  return std::max(exit_time_, profile_.last_running_time());
}

bool session_t::is_finished() const {
  const bool is_idle = !has_children_ || end_time_ > get_last_activity() + max_idle_time;
  return (exit_status_ && is_idle) || is_input_closed_ || !backend_->conflict().empty();
}

void session_t::wait_for_events(nanoseconds_t deadline, int input_fd) {
  const nanoseconds_t delay = std::max<nanoseconds_t>(deadline - read_clock(), 0);
  const timespec timeout{delay / one_second, delay % one_second};
  std::array<pollfd, 2> fds = {{{child_signal_fd_, POLLIN, 0}, {input_fd, POLLIN, 0}}};
  ppoll(fds.data(), fds.size(), &timeout, nullptr);
  std::array<char, 4096> buffer;
  if (fds[1].revents != 0) {
    const ssize_t size = read(input_fd, buffer.data(), buffer.size());
    is_input_closed_ = size <= 0;
    input_.append(buffer.data(), std::max<ssize_t>(size, 0));
  }
  if (fds[0].revents != 0 && read(child_signal_fd_, buffer.data(), buffer.size()) > 0) {
    handle_statuses(deadline);
  }
}

// Threads that make system calls all the time must not postpone the next sample.
void session_t::handle_statuses(nanoseconds_t deadline) {
  int status = 0;
  pid_t tid = 0;
  while ((tid = waitpid(-1, &status, WNOHANG | __WALL)) > 0) {
    backend_->handle_status(tid, status);
    if (tid == pid_ && !WIFSTOPPED(status)) {
      exit_status_ = status;
      exit_time_ = read_clock();
    }
    if (read_clock() >= deadline) {
      raise(SIGCHLD);  // so that the next poll returns at once
      return;
    }
  }
  has_children_ = tid == 0;
}

}  // namespace layerprof::sampler
