#include "harness/sampler/profile.hpp"

#include <algorithm>
#include <ranges>

#include "harness/sampler/procfs.hpp"

namespace layerprof::sampler {
namespace {

std::optional<int> find_mpi_rank(const std::string& environment) {
  for (const auto entry : std::views::split(environment, '\0')) {
    const std::string_view assignment(entry);
    for (const std::string_view prefix : {"PMI_RANK=", "PMIX_RANK=", "OMPI_COMM_WORLD_RANK="}) {
      if (!assignment.starts_with(prefix)) continue;
      return static_cast<int>(std::strtol(&*entry.begin() + prefix.size(), nullptr, 10));
    }
  }
  return std::nullopt;
}

}  // namespace

bool is_in_ranges(std::span<const time_range_t> ranges, nanoseconds_t time) {
  const auto range = std::ranges::lower_bound(ranges, time, {}, &time_range_t::end);
  return range != ranges.end() && range->begin <= time;
}

void profile_t::add_thread(pid_t pid, pid_t tid) {
  if (!live_threads_.try_emplace(tid, threads_.size()).second) return;
  if (pid == tid || !process_indices_.contains(pid)) {
    process_indices_[pid] = processes_.size();
    processes_.emplace_back();
  }
  const size_t process_index = process_indices_[pid];
  int slot = 0;
  while (!processes_[process_index].used_slots.insert(slot).second) ++slot;
  threads_.push_back({{pid, tid}, process_index, slot, read_clock()});
}

void profile_t::set_blocked(pid_t tid, bool is_blocked) {
  if (is_blocked && live_threads_.contains(tid)) {
    blocked_threads_.insert(tid);
  } else {
    blocked_threads_.erase(tid);
  }
}

void profile_t::remove_thread(pid_t tid) {
  blocked_threads_.erase(tid);
  if (const auto entry = live_threads_.extract(tid)) {
    const thread_record_t& thread = threads_[entry.mapped()];
    processes_[thread.process_index].used_slots.erase(thread.slot);
  }
}

void profile_t::handle_exec(pid_t pid) {
  if (const auto entry = process_indices_.find(pid); entry != process_indices_.end()) {
    processes_[entry->second].is_environment_read = false;
  }
}

void profile_t::add_sample(pid_t tid, thread_state_t state, int system_call, call_stack_t stack,
                           nanoseconds_t time, nanoseconds_t duration) {
  const auto thread = live_threads_.find(tid);
  if (thread == live_threads_.end()) return;
  process_record_t& process = processes_[threads_[thread->second].process_index];
  if (!process.is_environment_read) {
    const std::string environment = read_thread_file(tid, "environ");  // empty during exec
    process.is_environment_read = !environment.empty();
    if (process.is_environment_read) process.mpi_rank = find_mpi_rank(environment);
  }
  nanoseconds_t elapsed_time = 0;
  if (state != thread_state_t::blocked) {
    last_running_time_ = time;
    blocked_threads_.erase(tid);
    elapsed_time = duration / (std::ssize(live_threads_) - std::ssize(blocked_threads_));
  }
  const auto key = keys_.emplace(thread->second, state, system_call, std::move(stack)).first;
  samples_.push_back({&*key, time, duration, elapsed_time});
}

std::map<sample_key_t, sample_total_t> profile_t::sum_samples(
    std::span<const time_range_t> ranges) const {
  std::map<sample_key_t, sample_total_t> totals;
  for (const auto& [key, time, duration, elapsed_time] : samples_) {
    if (!is_in_ranges(ranges, time)) continue;
    sample_total_t& total = totals[*key];
    ++total.count;
    total.duration += duration;
    total.elapsed_time += elapsed_time;
  }
  return totals;
}

}  // namespace layerprof::sampler
