#pragma once

// Ensures that no process that this one starts, directly or not, outlives layerprof.

#include <dirent.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>

namespace layerprof {

// Sends SIGKILL to each child of the thread whose directory under /proc is `task_fd`.
inline void kill_children_of_thread(int task_fd) {
  const int children_fd = openat(task_fd, "children", O_RDONLY);
  pid_t pid = 0;
  for (char digit = 0; read(children_fd, &digit, 1) == 1;) {
    if (digit == ' ' && pid > 0) kill(pid, SIGKILL);
    pid = digit == ' ' ? 0 : 10 * pid + (digit - '0');
  }
  close(children_fd);
}

// Kills and reaps every descendant. This process is their subreaper, so the children of each killed
// process are reparented to it. The function is async-signal-safe.
inline void kill_descendants() {
  // The bound on attempts is for a child that cannot be killed, such as a setuid program.
  for (int attempt = 0; attempt < 2000; ++attempt) {
    pid_t reaped = 0;
    while ((reaped = waitpid(-1, nullptr, WNOHANG)) > 0) continue;
    if (reaped < 0) return;
    const int tasks_fd = open("/proc/self/task", O_RDONLY | O_DIRECTORY);
    alignas(dirent64) std::array<char, 4096> entries{};
    for (ssize_t size = 0; (size = getdents64(tasks_fd, entries.data(), entries.size())) > 0;) {
      for (ssize_t offset = 0; offset < size;) {
        const auto* entry = reinterpret_cast<const dirent64*>(&entries[offset]);
        const int task_fd = openat(tasks_fd, entry->d_name, O_RDONLY | O_DIRECTORY);
        kill_children_of_thread(task_fd);
        close(task_fd);
        offset += entry->d_reclen;
      }
    }
    close(tasks_fd);
    usleep(1000);
  }
}

// When the parent exits, however it does, kills every descendant and then this process.
inline void exit_with_parent() {
  const pid_t parent = getppid();
  const int signal = SIGRTMAX - 4;  // one that users' code is unlikely to handle
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  std::signal(signal, [](int) {
    kill_descendants();
    kill(getpid(), SIGKILL);
  });
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, signal);
  sigprocmask(SIG_UNBLOCK, &signals, nullptr);
  prctl(PR_SET_PDEATHSIG, signal);
  if (getppid() != parent) raise(signal);
}

}  // namespace layerprof
