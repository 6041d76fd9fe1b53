// Samples the call stacks of another process and its descendants, and writes them as JSON.
//
//   layerprof-sampler run OUTPUT METHOD INTERVAL CLIENT COMMAND...
//     Runs COMMAND, and exits as it did.
//   layerprof-sampler attach OUTPUT METHOD INTERVAL CLIENT PID
//     Prints a newline once it is sampling. It then reads from its standard input, until that is
//     closed, the time_range_t in which samples count.
//   layerprof-sampler symbolize
//     Reads a JSON list of [module, address], and prints the list of their frames.
//
// METHOD is perf_event, ptrace or auto, and INTERVAL is in nanoseconds. The sampler uses the CPUs
// of the process CLIENT. It appends one line to OUTPUT: the result of session_t::describe with the
// target's `cpu_time` without `overhead_time` and the `user_fraction` of that, or else an `error`.

#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <functional>
#include <iostream>
#include <thread>

#include "harness/sampler/procfs.hpp"
#include "harness/sampler/session.hpp"

namespace layerprof::sampler {
namespace {

struct options_t {
  std::string output_path, method;
  nanoseconds_t interval;
  pid_t client_pid;
};

std::string to_text(const json& value) {
  return value.dump(-1, ' ', false, json::error_handler_t::replace);
}

// From Linux 6.12, a thread with a short time slice preempts others when it wakes. The sampler then
// sees short waits even if the program occupies every CPU.
void request_short_time_slice() {
  // The first version of the kernel's struct sched_attr, which older C libraries do not declare.
  struct {
    std::uint32_t size, policy;
    std::uint64_t flags;
    std::int32_t nice;
    std::uint32_t priority;
    std::uint64_t runtime, deadline, period;
  } attributes{};
  if (syscall(SYS_sched_getattr, 0, &attributes, sizeof(attributes), 0) != 0) return;
  attributes.runtime = 500'000;
  syscall(SYS_sched_setattr, 0, &attributes, 0);
}

// A command must have been forked before this, so that it inherits the original settings.
void configure_process(const options_t& options) {
  unsetenv("DEBUGINFOD_URLS");
  rlimit file_limit{};
  getrlimit(RLIMIT_NOFILE, &file_limit);
  file_limit.rlim_cur = file_limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &file_limit);
  cpu_set_t cpus;
  if (sched_getaffinity(options.client_pid, sizeof(cpus), &cpus) == 0) {
    sched_setaffinity(0, sizeof(cpus), &cpus);
  }
  request_short_time_slice();
  block_child_signal();
}

// Calls `sample` with a session in a thread of its own. When that thread exits, the kernel detaches
// from every traced thread without interrupting it.
json run_session(const options_t& options, const target_t& target,
                 const std::function<void(session_t&)>& sample) {
  configure_process(options);
  json report;
  std::thread([&] {
    try {
      session_t session(options.method, target);
      sample(session);
      report = session.describe();
    } catch (const std::exception& error) {
      report = {{"error", error.what()}};
    }
  }).join();
  return report;
}

void write_report(const options_t& options, json report, const cpu_times_t& start,
                  const cpu_times_t& end) {
  const double ticks = end.all_ticks - start.all_ticks;
  report["cpu_time"] = end.total - start.total - report.value("overhead_time", 0.0);
  report["user_fraction"] =
      ticks > 0 ? std::clamp((end.user_ticks - start.user_ticks) / ticks, 0.0, 1.0) : 1;
  std::ofstream(options.output_path, std::ios::app) << to_text(report) << "\n";
}

double to_seconds(const timeval& time) {
  return static_cast<double>(time.tv_sec) + 1e-6 * static_cast<double>(time.tv_usec);
}

int run_command(const options_t& options, char** command) {
  prctl(PR_SET_CHILD_SUBREAPER, 1);  // so that orphans are sampled and measured too
  std::array<int, 2> start_pipe{};
  const pid_t child = pipe2(start_pipe.data(), O_CLOEXEC) == 0 ? fork() : -1;
  if (child < 0) throw std::system_error(errno, std::generic_category(), "cannot fork");
  char byte = 0;
  if (child == 0) {
    close(start_pipe[1]);
    if (read(start_pipe[0], &byte, 1) != 1) _exit(0);  // the sampler could not attach
    execvp(command[0], command);
    std::cerr << "cannot start " << command[0] << ": " << std::strerror(errno) << "\n";
    _exit(127);
  }
  std::optional<int> exit_status;
  cpu_times_t start;
  const json report = run_session(options, {child, true, options.interval}, [&](auto& session) {
    start = read_cpu_times(child);
    if (write(start_pipe[1], &byte, 1) == 1) exit_status = session.sample(-1);
  });
  close(start_pipe[1]);
  int status = exit_status.value_or(0);
  if (!exit_status) waitpid(child, &status, 0);
  rusage usage{};
  getrusage(RUSAGE_CHILDREN, &usage);
  const double user_time = to_seconds(usage.ru_utime),
               total = user_time + to_seconds(usage.ru_stime);
  write_report(options, report, {.total = start.total}, {total, user_time, total});
  if (WIFSIGNALED(status)) raise(WTERMSIG(status));
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

int attach_to_process(const options_t& options, pid_t pid) {
  cpu_times_t start, end;
  const json report = run_session(options, {pid, false, options.interval}, [&](auto& session) {
    start = read_cpu_times(pid);
    std::cout << "\n" << std::flush;
    session.sample(STDIN_FILENO);
    end = read_cpu_times(pid);
  });
  write_report(options, report, start, end);
  return 0;
}

int symbolize_addresses() {
  unsetenv("DEBUGINFOD_URLS");
  json frames = json::array();
  for (const json& entry : json::parse(std::cin)) {
    frames.push_back(describe_frame({&open_module(entry.at(0)), entry.at(1)}));
  }
  std::cout << to_text(frames);
  return 0;
}

}  // namespace
}  // namespace layerprof::sampler

int main(int argc, char** argv) try {
  using namespace layerprof::sampler;
  const std::string command = argc > 1 ? argv[1] : "";
  if (command == "symbolize") return symbolize_addresses();
  if (argc < 7 || (command != "run" && command != "attach")) {
    std::cerr << "This program is started by layerprof; try `layerprof --help`.\n";
    return 2;
  }
  const options_t options{argv[2], argv[3], std::stoll(argv[4]), std::stoi(argv[5])};
  return command == "run" ? run_command(options, argv + 6)
                          : attach_to_process(options, std::stoi(argv[6]));
} catch (const std::exception& error) {
  std::cerr << "layerprof-sampler: " << error.what() << "\n";
  return 1;
}
