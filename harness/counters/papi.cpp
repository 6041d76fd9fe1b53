// Hardware counters through PAPI. This is a separate library that workers load on demand, so
// layerprof still runs if libpapi is missing.

#include <papi.h>
#include <unistd.h>

#include <mutex>
#include <stdexcept>

#include "harness/counters/source.hpp"

namespace layerprof {
namespace {

void check_status(int status, const std::string& operation) {
  if (status != PAPI_OK) throw std::runtime_error(operation + ": " + PAPI_strerror(status));
}

// Returns an error message if PAPI cannot count, and an empty string otherwise. PAPI_library_init
// succeeds even when the CPU component is disabled.
std::string initialize_papi() {
  if (PAPI_library_init(PAPI_VER_CURRENT) != PAPI_VER_CURRENT) {
    return "libpapi does not initialize, or is not the version that layerprof was built with";
  }
  check_status(PAPI_thread_init([] { return static_cast<unsigned long>(gettid()); }),
               "initializing thread support");
  const PAPI_component_info_t* cpu = PAPI_get_component_info(0);
  if (cpu == nullptr) return "PAPI has no CPU component";
  return cpu->disabled != 0 ? std::string("PAPI is disabled: ") + cpu->disabled_reason : "";
}

// Throws std::invalid_argument for a misspelled preset name. This distinguishes it from a preset
// that the processor lacks, even on a machine without counters.
void require_preset_exists(const std::string& event) {
  int code = 0;
  if (event.starts_with("PAPI_") && PAPI_event_name_to_code("PAPI_TOT_INS", &code) == PAPI_OK &&
      PAPI_event_name_to_code(event.c_str(), &code) != PAPI_OK) {
    throw std::invalid_argument(event + " is not a PAPI preset");
  }
}

class event_set_t {
 public:
  event_set_t() { check_status(PAPI_create_eventset(&handle), "creating an event set"); }
  event_set_t(const event_set_t&) = delete;
  event_set_t& operator=(const event_set_t&) = delete;
  ~event_set_t() {
    PAPI_stop(handle, nullptr);
    PAPI_cleanup_eventset(handle);
    PAPI_destroy_eventset(&handle);
  }

  int handle = PAPI_NULL;
};

// Guards PAPI's table of native event names, which grows on lookup.
std::mutex papi_mutex;

class papi_source_t : public counter_source_t {
 public:
  explicit papi_source_t(const events_t& events) : values_(events.size()) {
    const std::lock_guard lock(papi_mutex);
    static const std::string init_error = initialize_papi();
    // PAPI 7.2 crashes when an unregistered thread looks up an event name.
    if (init_error.empty()) check_status(PAPI_register_thread(), "registering a thread");
    for (const std::string& event : events) require_preset_exists(event);
    if (!init_error.empty()) throw std::runtime_error(init_error);
    set_ = std::make_unique<event_set_t>();
    for (const std::string& event : events) {
      check_status(PAPI_add_named_event(set_->handle, event.c_str()), "adding " + event);
    }
    check_status(PAPI_start(set_->handle), "starting to count");
  }

  ~papi_source_t() override {
    const std::lock_guard lock(papi_mutex);
    set_.reset();
  }

  counts_t read() override {
    check_status(PAPI_read(set_->handle, values_.data()), "reading the counters");
    return {values_.begin(), values_.end()};
  }

 private:
  std::unique_ptr<event_set_t> set_;
  std::vector<long long> values_;
};

const bool added = add_counter_source<papi_source_t>("papi");

}  // namespace
}  // namespace layerprof
