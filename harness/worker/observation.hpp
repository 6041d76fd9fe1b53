#pragma once

#include <dlfcn.h>

#include <stdexcept>

#include "harness/observer/interface.hpp"
#include "harness/worker/protocol.hpp"

namespace layerprof {

// Controls one probe of the observer library, which Python preloads into the worker. The probe
// starts paused.
class observation_t {
 public:
  explicit observation_t(const std::string& probe)
      : observer_(static_cast<const observer_t*>(dlsym(RTLD_DEFAULT, "layerprof_observer"))) {
    if (observer_ == nullptr)
      throw std::runtime_error("the observer library could not be preloaded");
    observer_->start(probe.c_str());
  }

  void resume() const { observer_->set_running(true); }
  void pause() const { observer_->set_running(false); }
  void read_thread_totals(std::span<double> totals) const { observer_->read_thread_totals(totals); }
  json finish() const { return json::parse(observer_->finish()); }

 private:
  const observer_t* observer_;
};

}  // namespace layerprof
