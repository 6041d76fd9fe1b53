#pragma once

// libgomp has no tools interface (OMPT), so the harness interposes the runtime's entry points and
// reports them as events. The tracer and the observer each define the two handlers below.

namespace layerprof::openmp {

enum class event_t {
  region,         // a parallel region, on the encountering thread; `object` is its code
  implicit_task,  // one thread's part of a region
  barrier,        // explicit, or at the end of a loop or of sections
  critical,       // entering the critical section `object`
  lock,           // acquiring the lock `object`
  try_lock,       // the end is reported only on success
  unlock,         // releasing the lock or critical section `object`
  // A request for dynamically assigned work; `object` is non-null for schedule(runtime).
  next_chunk,
  first_chunk,     // the same, for the request that starts a loop or sections
  chunk_assigned,  // either request returned work; only the end is reported
  create_task,     // creating tasks, some of which may run immediately
  task,            // executing a task; `object` is its code
  wait,            // waiting for tasks, or for other threads in a reduction
  unsupported,     // `object` is the name of the unsupported construct
};

void on_event_begin(event_t event, const void* object = nullptr);
void on_event_end(event_t event, const void* object = nullptr);

}  // namespace layerprof::openmp
