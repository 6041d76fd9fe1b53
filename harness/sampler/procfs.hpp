#pragma once

// What /proc shows of another process's threads, without stopping them.

#include <string>
#include <vector>

#include "harness/sampler/profile.hpp"

namespace layerprof::sampler {

// Returns /proc/TID/task/TID/`name`, which is empty if the thread has exited.
std::string read_thread_file(pid_t tid, const char* name);

// Returns the threads of `pid` and of its descendants. Each process's first thread precedes its
// others.
std::vector<thread_t> list_thread_tree(pid_t pid);

// CPU seconds. The total is exact, but the kernel splits it between the modes by timer ticks.
struct cpu_times_t {
  double total = 0, user_ticks = 0, all_ticks = 0;
};

// Returns the CPU time of `pid` and its descendants, including those that they have waited for.
cpu_times_t read_cpu_times(pid_t pid);

// Copies the memory at `address` into `buffer`. Returns the part that was mapped.
std::span<std::byte> read_memory(pid_t tid, address_t address, std::span<std::byte> buffer);

// Unwinds the stack of a thread that is stopped or in a system call, and so is not changing it.
call_stack_t read_call_stack(profile_t& profile, const thread_t& thread,
                             const registers_t& registers);

struct wait_site_t {
  int system_call;  // its number, or -1 for a page fault
  call_stack_t stack;
};

// Returns where `thread` is blocked, or nothing if it is runnable or wakes while its stack is read.
std::optional<wait_site_t> read_wait_site(profile_t& profile, const thread_t& thread);

}  // namespace layerprof::sampler
