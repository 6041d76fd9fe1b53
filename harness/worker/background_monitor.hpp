#pragma once

// Detects whether the descendants of this process are working or idle.

#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace layerprof {

class background_monitor_t {
 public:
  struct process_t {
    std::string name;
    double cpu_seconds = 0;
    size_t written_bytes = 0;
    bool is_runnable = false;  // one of its threads is running, or waits for a CPU or a disk
  };

  // The descendants at the latest poll, by PID.
  const std::map<pid_t, process_t>& processes() const { return processes_; }

  // Returns how long the descendants worked in the `interval` seconds since the previous poll, or 0
  // if they were idle. Any write counts as work, so that a slow writer of a file is not idle.
  double poll_work_seconds(double interval) {
    constexpr double min_cpu_fraction = 0.05;  // a server's timers take less
    std::map<pid_t, process_t> previous = std::exchange(processes_, read_descendants());
    double cpu_seconds = 0;
    bool has_written = false, is_runnable = false;
    for (const auto& [pid, process] : processes_) {
      cpu_seconds += std::max(0.0, process.cpu_seconds - previous[pid].cpu_seconds);
      has_written |= process.written_bytes > previous[pid].written_bytes;
      is_runnable |= process.is_runnable;
    }
    if (std::exchange(was_runnable_, is_runnable) && is_runnable) return interval;
    const bool is_working = has_written || cpu_seconds > min_cpu_fraction * interval;
    return is_working ? std::min(interval, std::max(cpu_seconds, 1e-6)) : 0;
  }

 private:
  static std::map<pid_t, process_t> read_descendants() {
    std::map<pid_t, process_t> processes;
    for (std::vector<pid_t> pending = {getpid()}; !pending.empty();) {
      const pid_t pid = pending.back();
      pending.pop_back();
      processes[pid] = read_process(pid, pending);
    }
    processes.erase(getpid());
    return processes;
  }

  // Appends the children of `pid` to `child_pids`. The process may exit at any moment.
  static process_t read_process(pid_t pid, std::vector<pid_t>& child_pids) {
    const std::filesystem::path directory = "/proc/" + std::to_string(pid);
    process_t process;
    std::getline(std::ifstream(directory / "comm"), process.name);
    std::string word;
    std::ifstream(directory / "io") >> word >> word >> word >> process.written_bytes;  // wchar
    clockid_t clock = 0;
    if (timespec time{}; clock_getcpuclockid(pid, &clock) == 0 && !clock_gettime(clock, &time)) {
      process.cpu_seconds =
          static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
    }
    std::error_code error;
    for (std::filesystem::directory_iterator task(directory / "task", error), end; task != end;
         task.increment(error)) {
      std::string status;
      std::getline(std::ifstream(task->path() / "stat"), status, '\0');
      if (const size_t name_end = status.rfind(") "); name_end != std::string::npos) {
        process.is_runnable |= status[name_end + 2] == 'R' || status[name_end + 2] == 'D';
      }
      std::ifstream children(task->path() / "children");
      for (pid_t child = 0; children >> child;) child_pids.push_back(child);
    }
    return process;
  }

  std::map<pid_t, process_t> processes_;
  bool was_runnable_ = false;
};

}  // namespace layerprof
