#pragma once

// Finds the OpenMP runtime that each caller was linked to. The observer links none itself, and a
// process may hold several copies, as Python does when wheels bundle their own. Each library asks
// its own copy for thread numbers, so forwarding its calls to another copy would change its
// results.

namespace layerprof::openmp {

// Declares `variable` as the name of a function that is forwarded. The names lie in one section, so
// that each has an index and all can be resolved at once, before a team starts.
// NOLINTBEGIN(bugprone-macro-parentheses): `variable` is a declarator
#define FORWARDED_NAME(variable, name) \
  [[gnu::used, gnu::section("layerprof_forwarded")]] static const char* variable = name
// NOLINTEND(bugprone-macro-parentheses)

// Returns the runtime's function for `name`, a FORWARDED_NAME, as the module that contains the
// address `caller` would reach it natively. That runtime becomes the calling thread's current one.
void* resolve_function(const char* const& name, const void* caller);

// The same in the calling thread's current runtime.
void* resolve_function(const char* const& name);

// Makes the runtime of the module that contains `code` the calling thread's current one.
void select_runtime(const void* code);

// Invalidates the cached bindings of all modules. Call it after a library is unloaded.
void invalidate_modules();

// These query the calling thread's current runtime.
int thread_number();
int team_size();
bool in_parallel();
bool may_nest();

// Returns whether the process loaded another runtime before the calling thread's current one. Under
// OMP_PROC_BIND that one pins the main thread, and the current one then finds a single core.
bool is_later_runtime();

// Returns the number of OpenMP runtimes that the process has loaded.
int count_runtimes();

}  // namespace layerprof::openmp
