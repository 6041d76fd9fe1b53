#include "harness/counters/team_counters.hpp"

#include <omp.h>

#include <algorithm>
#include <stdexcept>

namespace layerprof {
namespace {

class thread_counters_t {
 public:
  void open(const std::vector<counter_request_t>& requests, bool is_primary_thread) {
    sources_.clear();
    sources_.resize(requests.size());
    readings_.assign(requests.size(), {});
    for (size_t k = 0; k < requests.size(); ++k) {
      if (requests[k].process_wide && !is_primary_thread) continue;
      readings_[k].counts.resize(requests[k].events.size());
      run_guarded(k, [&] { sources_[k] = open_counters(requests[k].source, requests[k].events); });
    }
  }

  // The difference between two consecutive readings is the cost of a reading. Weights of +1 and -2
  // start the interval at the second reading and subtract that cost.
  void resume() {
    accumulate(1);
    accumulate(-2);
  }
  void pause() { accumulate(1); }

  std::vector<reading_t> read(size_t request_count) const {
    if (!readings_.empty()) return readings_;
    return std::vector<reading_t>(
        request_count,
        {{}, "the kernel changed the team size, which terminated a thread with open counters"});
  }

  std::vector<reading_t> close(size_t request_count) {
    std::vector<reading_t> readings = read(request_count);
    sources_.clear();
    readings_.clear();
    for (reading_t& reading : readings) {
      for (double& count : reading.counts) count = std::max(count, 0.0);
    }
    return readings;
  }

 private:
  void accumulate(double weight) {
    for (size_t k = 0; k < sources_.size(); ++k) {
      if (sources_[k] == nullptr) continue;
      run_guarded(k, [&] {
        const counts_t counts = sources_[k]->read();
        for (size_t event = 0; event < counts.size(); ++event) {
          readings_[k].counts[event] += weight * counts[event];
        }
      });
    }
  }

  // An exception must not escape a parallel region, so it is stored as the reading's error.
  template <class Step>
  void run_guarded(size_t k, Step step) {
    try {
      step();
    } catch (const std::exception& error) {
      readings_[k] = {{}, error.what()};
      sources_[k] = nullptr;
    }
  }

  std::vector<std::unique_ptr<counter_source_t>> sources_;
  std::vector<reading_t> readings_;
};

// One per OS thread, since libgomp may assign an OpenMP thread number to a new OS thread.
thread_local thread_counters_t counters;

}  // namespace

// Every thread opens its counters before any is read. Otherwise the first thread would count its
// wait for the last.
team_counters_t::team_counters_t(const std::vector<counter_request_t>& requests, int team_size,
                                 bool is_parallel)
    : request_count_(requests.size()),
      team_size_(team_size),
      is_parallel_(is_parallel && team_size > 1) {
#pragma omp parallel num_threads(team_size_)
  counters.open(requests, omp_get_thread_num() == 0);
}

// Thread 0 resumes last and pauses first, so its counts exclude these parallel regions.
void team_counters_t::resume() const {
  if (is_parallel_) {
#pragma omp parallel num_threads(team_size_)
    if (omp_get_thread_num() != 0) counters.resume();
  }
  counters.resume();
}

void team_counters_t::pause() const {
  counters.pause();
  if (is_parallel_) {
#pragma omp parallel num_threads(team_size_)
    if (omp_get_thread_num() != 0) counters.pause();
  }
}

std::vector<std::vector<reading_t>> team_counters_t::read() const {
  std::vector<std::vector<reading_t>> readings(team_size_);
#pragma omp parallel num_threads(team_size_)
  readings[omp_get_thread_num()] = counters.read(request_count_);
  return readings;
}

std::vector<std::vector<reading_t>> team_counters_t::finish() const {
  std::vector<std::vector<reading_t>> readings(team_size_);
#pragma omp parallel num_threads(team_size_)
  readings[omp_get_thread_num()] = counters.close(request_count_);
  return readings;
}

}  // namespace layerprof
