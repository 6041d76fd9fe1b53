// The tracer's handlers for OpenMP events.

#include <omp.h>

#include "harness/openmp/events.hpp"
#include "harness/tracer/tasks.hpp"
#include "harness/tracer/team.hpp"

namespace layerprof {
namespace {

// Returns whether the chunks of this event are assigned dynamically, to the first thread that
// requests them.
bool is_dynamic(const void* runtime_schedule_tag) {
  if (omp_get_num_threads() == 1) return false;
  if (runtime_schedule_tag == nullptr) return true;
  omp_sched_t kind = omp_sched_static;
  int chunk = 0;
  omp_get_schedule(&kind, &chunk);
  return (kind & ~omp_sched_monotonic) != omp_sched_static;
}

}  // namespace

void openmp::on_event_begin(event_t event, const void* object) {
  if (event == event_t::implicit_task && traced_team != nullptr) {
    return traced_team->begin_implicit_task(omp_get_thread_num(), omp_get_num_threads());
  }
  if (current_thread == nullptr) return;
  traced_thread_t& traced = *current_thread;
  team_t& team = traced.team();
  switch (event) {
    case event_t::barrier:
      if (task_scheduler) task_scheduler->run_until_barrier();
      if (omp_get_num_threads() > 1) team.reach_barrier(traced);
      return;
    case event_t::critical:
    case event_t::lock:
      return team.wait_for_lock(traced, object);
    case event_t::unlock:
      return team.release_lock(traced, object);
    case event_t::unsupported:
      team.stop_thread(traced, make_unsupported_reason(static_cast<const char*>(object)));
    case event_t::create_task:
      team.stop_thread(traced, {{"kind", "openmp_tasks"}, {"construct", "OpenMP tasks"}});
    case event_t::first_chunk:
    case event_t::next_chunk:
      if (is_dynamic(object)) team.wait_for_chunk(traced);
      return;
    default:
      return team.synchronize(traced);
  }
}

void openmp::on_event_end(event_t event, const void* object) {
  if (current_thread == nullptr) return;
  traced_thread_t& traced = *current_thread;
  team_t& team = traced.team();
  switch (event) {
    case event_t::implicit_task:
      if (task_scheduler) task_scheduler->run_until_barrier();
      return team.end_implicit_task(traced);
    case event_t::barrier:
      if (omp_get_num_threads() > 1) team.wait_for_turn(traced);
      return;
    case event_t::region:
      return team.end_region(traced, object);
    case event_t::critical:
    case event_t::lock:
    case event_t::try_lock:
      return team.acquire_lock(traced, object);
    case event_t::chunk_assigned:
      if (is_dynamic(object)) team.record_chunk_assigned();
      return;
    default:
      return;
  }
}

}  // namespace layerprof
