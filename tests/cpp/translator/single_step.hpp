#pragma once

#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdint>
#include <map>

namespace layerprof::translator {

// Single-steps `call` in a child process, and returns how often each address was executed. A
// repeated string instruction counts once. The result is empty if ptrace is not permitted.
template <class Call>
std::map<std::uint64_t, std::uint64_t> count_by_single_stepping(Call call) {
  const pid_t child = fork();
  if (child == 0) {
    if (ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) != 0) _exit(1);
    asm volatile("int3" ::: "memory");
    call();
    _exit(0);
  }
  std::map<std::uint64_t, std::uint64_t> counts;
  std::uint64_t previous_pc = 0;
  for (int status = 0; waitpid(child, &status, 0) == child && WIFSTOPPED(status);) {
    user_regs_struct registers{};
    ptrace(PTRACE_GETREGS, child, nullptr, &registers);
    if (registers.rip != previous_pc) ++counts[registers.rip];
    previous_pc = registers.rip;
    if (WSTOPSIG(status) != SIGTRAP) kill(child, SIGKILL);
    ptrace(PTRACE_SINGLESTEP, child, nullptr, nullptr);
  }
  return counts;
}

}  // namespace layerprof::translator
