#pragma once

// A deterministic replacement for libgomp's task scheduler, whose threads compete for tasks in real
// time.
//
// It follows libgomp's policy. The team has one queue. A thread at a barrier takes the oldest task,
// and a thread that waits for tasks takes the newest of the awaited ones. When more than 64 tasks
// per thread are unfinished, a new task runs immediately. Only one traced thread runs at a time, so
// no locking is needed.

#include <deque>
#include <functional>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "harness/tracer/team.hpp"

namespace layerprof {

class task_scheduler_t {
 public:
  struct request_t {
    std::function<void()> body;
    bool may_defer = true, is_final = false;
    std::span<void* const> written{}, read{};  // the addresses of its `depend` clauses
  };

  // Returns whether `count` more tasks would be queued rather than run immediately.
  bool has_capacity(size_t count) const;
  void add(request_t request);
  void wait_for_children();
  void begin_group();
  void end_group();
  // Runs tasks until every thread of the team has called this and no task remains.
  void run_until_barrier();
  bool is_in_final() const;

 private:
  struct task_t;
  using handle_t = std::shared_ptr<task_t>;

  struct group_t {
    std::shared_ptr<group_t> outer;
    size_t unfinished = 0;
  };

  struct accessors_t {
    handle_t writer;
    std::vector<handle_t> readers;  // since the last write
  };

  struct task_t {
    std::function<void()> body;
    handle_t parent;
    std::shared_ptr<group_t> group;  // the innermost enclosing taskgroup
    bool is_final = false, is_deferred = false, is_finished = false;
    size_t child_count = 0, predecessor_count = 0;  // counting only unfinished tasks
    std::vector<handle_t> successors;
    // The child tasks that depend on each address.
    std::unordered_map<const void*, accessors_t> accessors;
  };

  static handle_t& get_current_task();
  static void add_dependences(const handle_t& task, const request_t& request);
  void run_task(const handle_t& task);
  // While waiting, runs the current task's children and the tasks of `group`.
  void wait_until(const std::function<bool()>& is_done, const group_t* group = nullptr);

  std::deque<handle_t> ready_;
  size_t unfinished_count_ = 0;
  size_t arrived_count_ = 0, barrier_count_ = 0;
};

// Null unless the request has `tasks` set.
inline std::unique_ptr<task_scheduler_t> task_scheduler;

}  // namespace layerprof
