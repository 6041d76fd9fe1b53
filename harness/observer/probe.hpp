#pragma once

#include <sys/types.h>

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <nlohmann/json.hpp>
#include <span>

#include "harness/openmp/events.hpp"

namespace layerprof::observer {

using json = nlohmann::json;

struct thread_t {
  pid_t id;
  char* thread_pointer;   // the base address of its thread-local storage
  bool is_openmp_thread;  // the main thread, or one that OpenMP created for a team
  int openmp_number;      // its number in its most recent team, or -1
  // The lowest index that no live thread held when it started, which matches Valgrind's numbering.
  int slot;
};

// Calls `visit` for each live thread. No thread can start or exit during the iteration.
void for_each_thread(const std::function<void(const thread_t&)>& visit);

// One kind of observation. Each probe is a file in this directory that calls add_probe().
class probe_t {
 public:
  virtual ~probe_t() = default;
  virtual void set_running(bool /*running*/) {}
  virtual json finish() = 0;
  virtual void read_thread_totals(std::span<double> /*totals*/) const {}  // see observer_t

  // Called on the affected thread, even while the probe is paused. The calls are serialized.
  virtual void on_thread_start(const thread_t& /*thread*/) {}
  virtual void on_thread_exit(const thread_t& /*thread*/) {}

  // Called for each OpenMP event while the probe is running.
  virtual void on_event_begin(openmp::event_t /*event*/, const void* /*object*/) {}
  virtual void on_event_end(openmp::event_t /*event*/, const void* /*object*/) {}
};

extern std::atomic<bool> is_running;
// The number of calls of dlclose. After one, an address may belong to another library.
extern std::atomic<size_t> unload_count;

std::map<std::string, std::function<std::unique_ptr<probe_t>()>>& get_probe_registry();

template <class Probe>
bool add_probe(const char* name) {
  get_probe_registry()[name] = std::make_unique<Probe>;
  return true;
}

// Converts counts by virtual address to a list of [library path, address in the library, count].
json resolve_address_counts(const std::map<std::uintptr_t, double>& counts);

// Converts a virtual address to [library path, address in the library].
json resolve_address(std::uintptr_t address);

// observer.cpp defines these for program_hooks.cpp.
void start_probe(const char* name);
void set_probe_running(bool running);
json finish_probe();

// Makes a stack overflow in the calling thread terminate the process with SIGSTKFLT.
void install_stack_guard();

}  // namespace layerprof::observer
