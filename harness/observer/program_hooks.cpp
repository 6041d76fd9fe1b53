// Observes an unmodified program from start to exit. LAYERPROF_PROBE names the probe, and each
// process writes its reply to a file in LAYERPROF_REPLY_DIRECTORY that is named after its PID.

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <set>

#include "harness/counters/cpu_clock.hpp"
#include "harness/observer/probe.hpp"
#include "harness/openmp/runtime.hpp"

namespace layerprof::observer {
namespace {

std::atomic<pid_t> observed_pid = 0;
// These are copies that are never freed, because a program may clear its environment, and the reply
// is written after static destructors have run.
const char* probe_name = nullptr;
const char* reply_directory = nullptr;

// The paths of all executables and libraries that the process has loaded. It is never destroyed.
std::set<std::string>& get_loaded_paths() {
  static auto* const paths = new std::set<std::string>;
  return *paths;
}

// dl_iterate_phdr holds a lock while it calls back, which also guards the set.
void record_loaded_paths() {
  const auto visit = [](dl_phdr_info* module, size_t /*size*/, void* /*data*/) {
    std::error_code error;
    const char* name = module->dlpi_name[0] != 0 ? module->dlpi_name : "/proc/self/exe";
    const std::filesystem::path path = std::filesystem::canonical(name, error);
    get_loaded_paths().insert(error ? name : path.string());
    return 0;
  };
  dl_iterate_phdr(visit, nullptr);
}

void start_observing() {
  start_probe(probe_name);
  set_probe_running(true);
  observed_pid = getpid();
}

[[gnu::destructor]] void write_reply() {
  pid_t expected = getpid();  // differs from observed_pid in the child of a vfork
  if (!observed_pid.compare_exchange_strong(expected, 0)) return;
  set_probe_running(false);
  const double cpu_time = read_cpu_seconds(cpu_clock_t::exact, false);
  json reply = finish_probe();
  reply["cpu_time"] = cpu_time;
  record_loaded_paths();
  reply["modules"] = get_loaded_paths();
  for (const char* name : {"PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_RANK"}) {
    if (const char* rank = std::getenv(name)) reply["rank"] = std::strtol(rank, nullptr, 10);
  }
  std::ofstream(reply_directory + ("/" + std::to_string(expected)))
      << reply.dump(-1, ' ', false, json::error_handler_t::replace);
}

// CMake links this file last, so all probes are registered before this runs.
bool start_if_requested() {
  const char* name = std::getenv("LAYERPROF_PROBE");
  const char* directory = std::getenv("LAYERPROF_REPLY_DIRECTORY");
  if (name == nullptr || directory == nullptr) return false;
  probe_name = strdup(name);
  reply_directory = strdup(directory);
  pthread_atfork(nullptr, nullptr, start_observing);
  start_observing();
  return true;
}

const bool is_observing = start_if_requested();

}  // namespace

extern "C" [[gnu::visibility("default")]] int dlclose(void* handle) noexcept {
  static const auto real = reinterpret_cast<int (*)(void*)>(dlsym(RTLD_NEXT, "dlclose"));
  if (observed_pid != 0) record_loaded_paths();
  const int result = real(handle);
  openmp::invalidate_modules();
  ++unload_count;
  return result;
}

// Shells and forked children exit through _exit, which runs no destructors.
extern "C" [[gnu::visibility("default")]] void _exit(int status) {
  write_reply();
  for (;;) syscall(SYS_exit_group, status);
}

}  // namespace layerprof::observer
