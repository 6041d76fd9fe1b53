#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace layerprof {

using events_t = std::vector<std::string>;
using counts_t = std::vector<double>;  // one per event

// Thrown when the kernel rejects a counter.
struct counter_error_t : std::runtime_error {
  counter_error_t(const std::string& reason, int error_number)
      : runtime_error(reason), error_number(error_number) {}
  int error_number;  // an errno value
};

// Running counters of the constructing thread. Only that thread may read or destroy the object. The
// constructor and read() throw std::runtime_error if the counts would be unreliable.
class counter_source_t {
 public:
  counter_source_t() = default;
  counter_source_t(const counter_source_t&) = delete;
  counter_source_t& operator=(const counter_source_t&) = delete;
  virtual ~counter_source_t() = default;

  virtual counts_t read() = 0;
};

using counter_factory_t = std::function<std::unique_ptr<counter_source_t>(const events_t&)>;

std::map<std::string, counter_factory_t>& get_counter_registry();

// Starts counting `events` with the registered `source`. Throws std::runtime_error.
std::unique_ptr<counter_source_t> open_counters(const std::string& source, const events_t& events);

// Returns the IDs of this process's live threads.
std::vector<pid_t> list_thread_ids();

// Registers `Source` as `name`. Call it in the initializer of a namespace-scope constant.
template <class Source>
bool add_counter_source(const char* name) {
  get_counter_registry()[name] = [](const events_t& events) {
    return std::make_unique<Source>(events);
  };
  return true;
}

}  // namespace layerprof
