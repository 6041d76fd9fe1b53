// Maintains the list of live threads, and forwards their events to the active probe.

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <unistd.h>

#include <filesystem>
#include <mutex>
#include <set>
#include <span>

#include "harness/observer/interface.hpp"
#include "harness/observer/probe.hpp"
#include "harness/openmp/runtime.hpp"

namespace layerprof::observer {

std::atomic<bool> is_running = false;
std::atomic<size_t> unload_count = 0;

namespace {

// The state is never destroyed, because threads may outlive main. It is constructed on first use,
// because a library that is initialized earlier may start a thread.
struct state_t {
  std::recursive_mutex mutex;
  std::set<thread_t*> threads;
  std::set<int> slots = {0};
  std::unique_ptr<probe_t> probe;
};

state_t& get_state() {
  static auto* const instance = new state_t;
  return *instance;
}

thread_local thread_t self;
thread_local int implicit_task_depth = 0;
// True from the start of a region until this thread's implicit task begins.
thread_local bool is_forking = false;

class registration_t {
 public:
  registration_t(bool is_openmp_thread, int slot) {
    self = {gettid(), static_cast<char*>(__builtin_thread_pointer()), is_openmp_thread, -1, slot};
    install_stack_guard();
    const std::lock_guard lock(get_state().mutex);
    get_state().threads.insert(&self);
    if (get_state().probe) get_state().probe->on_thread_start(self);
  }
  registration_t(const registration_t&) = delete;
  registration_t& operator=(const registration_t&) = delete;
  ~registration_t() {
    const std::lock_guard lock(get_state().mutex);
    if (get_state().probe) get_state().probe->on_thread_exit(self);
    get_state().threads.erase(&self);
    get_state().slots.erase(self.slot);
  }
};

struct thread_start_t {
  void* (*function)(void*);
  void* argument;
  bool is_openmp_thread;
  int slot;
};

int allocate_slot() {
  const std::lock_guard lock(get_state().mutex);
  int slot = 0;
  while (!get_state().slots.insert(slot).second) ++slot;
  return slot;
}

void* run_thread(void* user_data) {
  const thread_start_t start =
      *std::unique_ptr<thread_start_t>(static_cast<thread_start_t*>(user_data));
  const registration_t registration(start.is_openmp_thread, start.slot);
  return start.function(start.argument);
}

[[gnu::constructor(200)]] void register_first_thread() {
  [[maybe_unused]] static const auto* const registration = new registration_t(true, 0);
  self.openmp_number = 0;
  // A forked child must not inherit the mutex locked by a thread that does not exist in it.
  pthread_atfork([] { get_state().mutex.lock(); }, [] { get_state().mutex.unlock(); },
                 [] {
                   is_running = false;
                   new (&get_state()) state_t;
                   self = {gettid(), self.thread_pointer, true, 0, 0};
                   get_state().threads.insert(&self);
                 });
}

// The name is relative if dlopen was given a relative path.
std::string resolve_library_path(const std::string& name) {
  std::error_code error;
  const bool is_relative = !name.starts_with('/') && name.contains('/');
  return is_relative ? std::filesystem::absolute(name, error).lexically_normal().string() : name;
}

const char* finish_as_text() {
  static std::string text;
  text = finish_probe().dump(-1, ' ', false, json::error_handler_t::replace);
  return text.c_str();
}

void read_probe_totals(std::span<double> totals) {
  get_state().probe->read_thread_totals(totals);
}

}  // namespace

void start_probe(const char* name) {
  is_running = false;
  const std::lock_guard lock(get_state().mutex);
  install_stack_guard();  // repeated, because the main thread's stack limit may have changed
  get_state().probe = nullptr;
  get_state().probe = get_probe_registry().at(name)();
}

void set_probe_running(bool running) {
  if (!running) is_running = false;
  get_state().probe->set_running(running);
  is_running = running;
}

json finish_probe() {
  const std::lock_guard lock(get_state().mutex);
  json reply = get_state().probe->finish();
  // In a profiled program the probe is not destroyed, because other threads may still be using it
  // during exit.
  if (std::getenv("LAYERPROF_PROBE") == nullptr) get_state().probe = nullptr;
  return reply;
}

void for_each_thread(const std::function<void(const thread_t&)>& visit) {
  const std::lock_guard lock(get_state().mutex);
  for (const thread_t* thread : get_state().threads) visit(*thread);
}

std::map<std::string, std::function<std::unique_ptr<probe_t>()>>& get_probe_registry() {
  static std::map<std::string, std::function<std::unique_ptr<probe_t>()>> probes;
  return probes;
}

json resolve_address_counts(const std::map<std::uintptr_t, double>& counts) {
  struct search_t {
    std::map<std::uintptr_t, double> unresolved;
    json::array_t resolved;
  } search{counts, {}};
  const auto visit = [](dl_phdr_info* library, size_t /*size*/, void* user_data) {
    auto& [unresolved, resolved] = *static_cast<search_t*>(user_data);
    const std::string name = library->dlpi_name[0] != 0
                                 ? resolve_library_path(library->dlpi_name)
                                 : std::filesystem::read_symlink("/proc/self/exe").string();
    for (const auto& segment : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
      if (segment.p_type != PT_LOAD) continue;
      const std::uintptr_t begin = library->dlpi_addr + segment.p_vaddr;
      for (auto entry = unresolved.lower_bound(begin);
           entry != unresolved.end() && entry->first < begin + segment.p_memsz;
           entry = unresolved.erase(entry)) {
        resolved.push_back({name, entry->first - library->dlpi_addr, entry->second});
      }
    }
    return 0;
  };
  dl_iterate_phdr(visit, &search);
  for (const auto& [address, count] : search.unresolved) {
    search.resolved.push_back({"(generated code)", address, count});
  }
  return search.resolved;
}

json resolve_address(std::uintptr_t address) {
  const json resolved = resolve_address_counts({{address, 1}}).at(0);
  return json::array({resolved[0], resolved[1]});
}

}  // namespace layerprof::observer

namespace layerprof {

void openmp::on_event_begin(event_t event, const void* object) {
  using namespace observer;
  if (event == event_t::region) is_forking = implicit_task_depth == 0;
  if (event == event_t::implicit_task && implicit_task_depth++ == 0) {
    is_forking = false;
    if (self.is_openmp_thread) self.openmp_number = thread_number();
  }
  if (is_running) get_state().probe->on_event_begin(event, object);
}

void openmp::on_event_end(event_t event, const void* object) {
  using namespace observer;
  if (event == event_t::implicit_task) --implicit_task_depth;
  if (is_running) get_state().probe->on_event_end(event, object);
}

}  // namespace layerprof

#pragma GCC visibility push(default)
extern "C" {

extern const layerprof::observer_t layerprof_observer = {
    layerprof::observer::start_probe, layerprof::observer::set_probe_running,
    layerprof::observer::finish_as_text, layerprof::observer::read_probe_totals};

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*function)(void*),
                   void* argument) noexcept {
  using namespace layerprof::observer;
  static const auto real =
      reinterpret_cast<decltype(&pthread_create)>(dlsym(RTLD_NEXT, "pthread_create"));
  auto* start = new (std::nothrow)
      thread_start_t{function, argument, is_forking && self.is_openmp_thread, allocate_slot()};
  if (start == nullptr) return EAGAIN;
  const int error = real(thread, attributes, run_thread, start);
  if (error != 0) delete start;
  return error;
}
}
#pragma GCC visibility pop
