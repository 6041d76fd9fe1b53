#include "harness/tracer/tasks.hpp"

#include <omp.h>

#include <algorithm>

namespace layerprof {
namespace {

constexpr size_t max_queued_tasks_per_thread = 64;

size_t get_team_size() {
  return static_cast<size_t>(omp_get_num_threads());
}

// Makes the calling thread see the queue as of its simulated time.
void synchronize_current_thread() {
  current_thread->team().synchronize(*current_thread);
}

}  // namespace

task_scheduler_t::handle_t& task_scheduler_t::get_current_task() {
  thread_local handle_t task = std::make_shared<task_t>();
  return task;
}

bool task_scheduler_t::is_in_final() const {
  return get_current_task()->is_final;
}

bool task_scheduler_t::has_capacity(size_t count) const {
  return omp_get_level() == 1 &&
         unfinished_count_ + count <= max_queued_tasks_per_thread * get_team_size();
}

void task_scheduler_t::add(request_t request) {
  synchronize_current_thread();
  if (omp_get_level() > 1 && get_team_size() > 1)
    current_thread->team().stop_thread(*current_thread,
                                       make_unsupported_reason("nested parallelism"));
  const auto task = std::make_shared<task_t>();
  task->body = std::move(request.body);
  task->parent = get_current_task();
  task->group = get_current_task()->group;
  task->is_final = request.is_final || is_in_final();
  task->is_deferred = request.may_defer && !is_in_final() && has_capacity(0);
  add_dependences(task, request);
  if (!task->is_deferred) {
    wait_until([&] { return task->predecessor_count == 0; });
    return run_task(task);
  }
  ++unfinished_count_;
  ++task->parent->child_count;
  if (task->group) ++task->group->unfinished;
  if (task->predecessor_count == 0) ready_.push_back(task);
  current_thread->team().wake(*current_thread, this);
}

void task_scheduler_t::add_dependences(const handle_t& task, const request_t& request) {
  const auto add_predecessor = [&](const handle_t& earlier) {
    if (!earlier || earlier == task || earlier->is_finished) return;
    earlier->successors.push_back(task);
    ++task->predecessor_count;
  };
  for (const void* address : request.written) {
    accessors_t& accessors = task->parent->accessors[address];
    add_predecessor(accessors.writer);
    std::ranges::for_each(accessors.readers, add_predecessor);
    accessors = {task, {}};
  }
  for (const void* address : request.read) {
    accessors_t& accessors = task->parent->accessors[address];
    add_predecessor(accessors.writer);
    accessors.readers.push_back(task);
  }
}

void task_scheduler_t::run_task(const handle_t& task) {
  const handle_t suspended = std::exchange(get_current_task(), task);
  task->body();
  get_current_task() = suspended;
  synchronize_current_thread();
  task->is_finished = true;
  task->body = nullptr;
  task->accessors.clear();
  for (const handle_t& next : std::exchange(task->successors, {})) {
    if (--next->predecessor_count == 0 && next->is_deferred) ready_.push_back(next);
  }
  const handle_t parent = std::exchange(task->parent, nullptr);
  if (task->is_deferred) {
    --unfinished_count_;
    --parent->child_count;
    if (task->group) --task->group->unfinished;
  }
  current_thread->team().wake(*current_thread, this);
}

void task_scheduler_t::wait_until(const std::function<bool()>& is_done, const group_t* group) {
  const auto is_awaited = [&](const handle_t& task) {
    return task->parent == get_current_task() || (group != nullptr && task->group.get() == group);
  };
  synchronize_current_thread();
  while (!is_done()) {
    const auto match = std::find_if(ready_.rbegin(), ready_.rend(), is_awaited);
    if (match == ready_.rend()) {
      current_thread->team().wait(*current_thread, this, std::nullopt);
      continue;
    }
    const handle_t task = std::move(*match);
    ready_.erase(std::next(match).base());
    run_task(task);
  }
}

void task_scheduler_t::wait_for_children() {
  wait_until([] { return get_current_task()->child_count == 0; });
}

void task_scheduler_t::begin_group() {
  get_current_task()->group = std::make_shared<group_t>(group_t{get_current_task()->group});
}

void task_scheduler_t::end_group() {
  const std::shared_ptr<group_t> group = get_current_task()->group;
  wait_until([&] { return group->unfinished == 0; }, group.get());
  get_current_task()->group = group->outer;
}

void task_scheduler_t::run_until_barrier() {
  if (omp_get_level() != 1) return;  // tasks at other levels are never deferred
  synchronize_current_thread();
  ++arrived_count_;
  for (const size_t barrier = barrier_count_; barrier == barrier_count_;) {
    if (!ready_.empty()) {
      const handle_t task = std::move(ready_.front());
      ready_.pop_front();
      run_task(task);
    } else if (arrived_count_ == get_team_size() && unfinished_count_ == 0) {
      arrived_count_ = 0;
      ++barrier_count_;
      current_thread->team().wake(*current_thread, this);
    } else {
      current_thread->team().wait(*current_thread, this, std::nullopt);
    }
  }
  get_current_task()->accessors.clear();
}

}  // namespace layerprof
