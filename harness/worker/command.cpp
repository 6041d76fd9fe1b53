#include "harness/worker/command.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <fstream>
#include <iostream>
#include <system_error>

#include "harness/worker/background_monitor.hpp"
#include "harness/worker/calibration.hpp"
#include "harness/worker/descendants.hpp"
#include "harness/worker/protocol.hpp"
#include "harness/worker/timing.hpp"

namespace layerprof {
namespace {

constexpr int pipe_bytes = 1 << 20;  // Linux's default limit for unprivileged processes
constexpr size_t output_tail_bytes = 400;
// Each poll takes CPU time from the command, whose CPUs this process shares.
constexpr double foreground_poll_seconds = 0.25, background_poll_seconds = 0.05;
constexpr double termination_grace_seconds = 0.5;  // between SIGTERM and SIGKILL

class file_descriptor_t {
 public:
  file_descriptor_t() = default;
  file_descriptor_t(const file_descriptor_t&) = delete;
  file_descriptor_t& operator=(const file_descriptor_t&) = delete;
  ~file_descriptor_t() { close(fd_); }

  // Takes ownership of `fd`, the result of a system call that opened `name`.
  void adopt(int fd, const std::string& name) {
    if (fd < 0) throw std::system_error(errno, std::generic_category(), "cannot open " + name);
    fd_ = fd;
  }

  int get() const { return fd_; }

 private:
  int fd_ = -1;
};

// A command's stdout or stderr. This process keeps `writer` open, so a pipe never reports EOF.
struct output_stream_t {
  file_descriptor_t reader, writer;
  std::ofstream copy;
};

std::vector<char*> make_c_string_array(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

class command_run_t {
 public:
  explicit command_run_t(command_t command) : command_(std::move(command)) {
    sigemptyset(&child_signal_);
    sigaddset(&child_signal_, SIGCHLD);
    std::signal(SIGCHLD, SIG_DFL);  // an inherited SIG_IGN would discard the exit statuses
    sigprocmask(SIG_BLOCK, &child_signal_, nullptr);
    child_events_.adopt(signalfd(-1, &child_signal_, SFD_CLOEXEC | SFD_NONBLOCK), "a signalfd");
    stdin_.adopt(open(command_.stdin_path.c_str(), O_RDONLY | O_CLOEXEC), command_.stdin_path);
    open_output(outputs_[0], ".stdout");
    open_output(outputs_[1], ".stderr");
  }

  command_result_t run() {
    start_process();
    while (is_in_foreground_) wait_for_event(foreground_poll_seconds);
    if (has_children_) wait_for_background();
    read_output();
    return result_;
  }

 private:
  void open_output(output_stream_t& stream, const char* suffix) {
    if (command_.output_mode == output_mode_t::discard) {
      return stream.writer.adopt(open("/dev/null", O_WRONLY | O_CLOEXEC), "/dev/null");
    }
    std::array<int, 2> fds = {-1, -1};
    stream.reader.adopt(pipe2(fds.data(), O_CLOEXEC) == 0 ? fds[0] : -1, "a pipe");
    stream.writer.adopt(fds[1], "a pipe");
    fcntl(fds[0], F_SETFL, O_NONBLOCK);
    if (fcntl(fds[0], F_SETPIPE_SZ, pipe_bytes) < 0) command_.output_mode = output_mode_t::stream;
    if (!command_.output_prefix.empty()) stream.copy.open(command_.output_prefix + suffix);
  }

  void start_process() {
    const std::vector<char*> arguments = make_c_string_array(command_.arguments);
    const std::vector<char*> environment = make_c_string_array(command_.environment);
    volatile int error = 0;
    start_time_ = read_clock_seconds();
    // NOLINTBEGIN(clang-analyzer-*,bugprone-unsafe-functions)
    // vfork is used because posix_spawn cannot set the parent-death signal.
    const pid_t child = vfork();
    if (child == 0) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      sigprocmask(SIG_UNBLOCK, &child_signal_, nullptr);
      dup2(stdin_.get(), STDIN_FILENO);
      dup2(outputs_[0].writer.get(), STDOUT_FILENO);
      dup2(outputs_[1].writer.get(), STDERR_FILENO);
      execvpe(arguments[0], arguments.data(), environment.data());
      error = errno;
      _exit(1);
    }
    // NOLINTEND(clang-analyzer-*,bugprone-unsafe-functions)
    if (child < 0 || error != 0) {
      throw std::system_error(child < 0 ? errno : error, std::generic_category(),
                              "cannot start " + command_.arguments[0]);
    }
    first_pid_ = child;
  }

  // Waits until a child exits, streamed output arrives or `seconds` have passed.
  void wait_for_event(double seconds) {
    std::array<pollfd, 3> fds = {{{child_events_.get(), POLLIN, 0},
                                  {outputs_[0].reader.get(), POLLIN, 0},
                                  {outputs_[1].reader.get(), POLLIN, 0}}};
    const size_t fd_count = command_.output_mode == output_mode_t::stream ? fds.size() : 1;
    poll(fds.data(), fd_count, static_cast<int>(1000 * seconds) + 1);
    elapsed_ = read_clock_seconds() - start_time_;
    reap_children();
    if (read_output() > pipe_bytes / 2) command_.output_mode = output_mode_t::stream;
  }

  void reap_children() {
    signalfd_siginfo event{};
    while (read(child_events_.get(), &event, sizeof event) > 0) continue;
    for (;;) {
      siginfo_t exit_info{};
      has_children_ = waitid(P_ALL, 0, &exit_info, WEXITED | WNOHANG | WNOWAIT) == 0;
      if (exit_info.si_pid == 0) return;
      if (is_in_foreground_ && exit_info.si_pid == first_pid_) {
        (exit_info.si_code == CLD_EXITED ? result_.exit_code : result_.signal) =
            exit_info.si_status;
        result_.seconds = result_.foreground_seconds = elapsed_;
        is_in_foreground_ = false;
        add_child_run_queue_time(first_pid_);
      }
      record_work_until(elapsed_);
      rusage usage{};
      wait4(exit_info.si_pid, nullptr, 0, &usage);
      const auto to_seconds = [](const timeval& time) {
        return static_cast<double>(time.tv_sec) + 1e-6 * static_cast<double>(time.tv_usec);
      };
      result_.user_seconds += to_seconds(usage.ru_utime);
      result_.system_seconds += to_seconds(usage.ru_stime);
    }
  }

  void record_work_until(double seconds) {
    if (is_in_foreground_ || is_terminating_) return;
    result_.max_pause_seconds = std::max(result_.max_pause_seconds, seconds - result_.seconds);
    result_.seconds = std::max(result_.seconds, seconds);
  }

  void wait_for_background() {
    background_monitor_t monitor;
    monitor.poll_work_seconds(0);
    for (double poll_time = elapsed_; has_children_;) {
      wait_for_event(background_poll_seconds);
      if (!has_children_ || elapsed_ - poll_time < background_poll_seconds) continue;
      send_heartbeat();
      if (const double seconds = monitor.poll_work_seconds(elapsed_ - poll_time); seconds > 0) {
        record_work_until(poll_time + seconds);
        result_.is_timed_out = elapsed_ > command_.timeout;
        if (result_.is_timed_out) return terminate_processes(monitor);
      } else if (elapsed_ - result_.seconds > command_.idle_timeout) {
        return terminate_processes(monitor);
      }
      poll_time = elapsed_;
    }
  }

  void terminate_processes(const background_monitor_t& monitor) {
    is_terminating_ = true;
    for (const auto& [pid, process] : monitor.processes()) {
      result_.terminated_names.push_back(process.name);
      kill(pid, SIGTERM);
    }
    const double deadline = elapsed_ + termination_grace_seconds;
    while (has_children_ && elapsed_ < deadline) wait_for_event(background_poll_seconds);
    kill_descendants();
  }

  // Empties the pipes, and returns the number of bytes. The end of the output is passed on to this
  // process's stdout, which Python quotes if the command fails or hangs.
  size_t read_output() {
    static std::vector<char> buffer(pipe_bytes);
    size_t byte_count = 0;
    for (output_stream_t& stream : outputs_) {
      const ssize_t size = read(stream.reader.get(), buffer.data(), buffer.size());
      if (size <= 0) continue;
      byte_count += size;
      if (stream.copy.is_open() && !stream.copy.write(buffer.data(), size).flush()) {
        throw std::system_error(errno, std::generic_category(), "cannot save the program's output");
      }
      std::string_view tail(buffer.data(), size);
      tail.remove_prefix(tail.size() - std::min(tail.size(), output_tail_bytes));
      std::cout << tail << std::flush;
      std::string& text = result_.output_tail.append(tail);
      text.erase(0, text.size() - std::min(text.size(), output_tail_bytes));
    }
    result_.output_bytes += byte_count;
    return byte_count;
  }

  command_t command_;
  command_result_t result_;
  sigset_t child_signal_{};
  file_descriptor_t child_events_, stdin_;
  std::array<output_stream_t, 2> outputs_;
  pid_t first_pid_ = 0;
  double start_time_ = 0;
  double elapsed_ = 0;  // since `start_time_`, at the latest event
  bool is_in_foreground_ = true, has_children_ = true, is_terminating_ = false;
};

}  // namespace

command_result_t run_command(command_t command) {
  return command_run_t(std::move(command)).run();
}

}  // namespace layerprof
