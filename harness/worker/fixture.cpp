#include "harness/worker/fixture.hpp"

#include <omp.h>

#include <algorithm>

#include "harness/check/numbers.hpp"
#include "harness/worker/layer_workloads.hpp"
#include "layers/isa.hpp"
#include "layers/range.hpp"

namespace layerprof {
namespace {

// Sets the schedule of schedule(runtime) loops. `schedule` is "kind" or "kind,chunk", and Python
// has validated it.
void set_runtime_schedule(const std::string& schedule) {
  const size_t comma = schedule.find(',');
  const std::map<std::string, omp_sched_t> kinds = {
      {"static", omp_sched_static}, {"dynamic", omp_sched_dynamic}, {"guided", omp_sched_guided}};
  omp_set_schedule(kinds.at(schedule.substr(0, comma)),
                   comma == std::string::npos ? 0 : std::stoi(schedule.substr(comma + 1)));
}

bool is_input(const buffer_t& buffer) {
  return buffer.use == use_t::read || buffer.use == use_t::update;
}

bool is_integer_input(const buffer_t& buffer) {
  const auto kind = buffer.scalar_type.kind;
  return is_input(buffer) && buffer.count > 1 &&
         (kind == scalar_type_t::signed_integer || kind == scalar_type_t::unsigned_integer ||
          kind == scalar_type_t::opaque);
}

// Copies elements within each integer or opaque input, and returns whether any value changed. That
// preserves their range and order, so indices and offsets stay in bounds. Step 0 stretches the
// first half over the whole buffer, which changes most results. Later steps overwrite every third
// element with its successor, so that the data stays varied.
bool shift_integer_inputs(workload_t& workload, int step) {
  bool changed = false;
  for (const buffer_t& buffer : workload.buffers()) {
    if (!is_integer_input(buffer)) continue;
    const auto copy_element = [&](size_t target, size_t source) {
      char* data = static_cast<char*>(buffer.data);
      const size_t bytes = buffer.element_bytes;
      changed |= std::memcmp(data + target * bytes, data + source * bytes, bytes) != 0;
      std::memcpy(data + target * bytes, data + source * bytes, bytes);
    };
    if (step == 0) {
      for (size_t k = buffer.count - 1; k > 0; --k) copy_element(k, k / 2);
    } else {
      for (size_t k = 2 * step % 3; k + 1 < buffer.count; k += 3) copy_element(k, k + 1);
    }
  }
  return changed;
}

// Halves the floating-point inputs, and returns whether any value changed. Halving is exact, and
// preserves order, signs, zeros and symmetry.
bool halve_inputs(workload_t& workload) {
  bool changed = false;
  for (const buffer_t& buffer : workload.buffers()) {
    if (!is_input(buffer)) continue;
    changed |= compute_max_magnitude(buffer) > 0;
    visit_floats(buffer, buffer.data, [](auto values) {
      for (auto& value : values) value /= 2;
    });
  }
  return changed;
}

// Each thread copies one slice, which leaves it in the cache of the thread that a static schedule
// assigns it to.
void copy_in_parallel(int threads, void* destination, const void* source, size_t bytes) {
#pragma omp parallel num_threads(threads) if (threads > 1)
  {
    const range_t part = all(bytes).part(omp_get_thread_num(), omp_get_num_threads(), 64);
    std::memcpy(static_cast<char*>(destination) + part.begin,
                static_cast<const char*>(source) + part.begin, part.size());
  }
}

}  // namespace

void fixture_t::select(const json& request) {
  use_isa(request.value("isa", available_isas().front()));
  const int threads = request.at("threads");
  omp_set_num_threads(threads);
#pragma omp parallel num_threads(request.value("team_size", threads))
  if (omp_get_thread_num() == 0) team_size_ = omp_get_num_threads();
  is_parallel_ = request.value("parallel", false);
  restore_by_set_up_ = request.value("restore_by_set_up", false);

  params_ = parse_settings(request.at("params"));
  impl_ = request.at("impl");

  const json& spec = request.at("workload");
  const bool is_fresh = spec != spec_;
  if (is_fresh) {
    spec_ = {};
    snapshot_.clear();
    workload_ = nullptr;
    workload_ = make_workload(spec.at("kind"), parse_settings(spec.at("settings")));
    workload_->set_up();
    halving_count_ = shift_count_ = 0;
    spec_ = spec;
  }
  bind_variant();
  is_fresh ? take_snapshot() : restore();
}

void fixture_t::bind_variant() {
  workload_->params = params_;
  set_runtime_schedule(params_.text("schedule", "static"));
  call_ = workload_->variant(impl_);
}

void fixture_t::take_snapshot() {
  snapshot_.clear();
  const std::vector<buffer_t> buffers = workload_->buffers();
  for (size_t k = 0; k < buffers.size(); ++k) {
    if (buffers[k].use != use_t::update) continue;
    tensor_t<std::byte>& copy = snapshot_[k];
    if (buffers[k].bytes() == 0) continue;
    copy = tensor_t<std::byte>({buffers[k].bytes()});
    copy_in_parallel(is_parallel_ ? team_size_ : 1, copy.data(), buffers[k].data, copy.bytes());
  }
}

// Unlike set_up(), copying from the snapshot leaves the data in the caches of the threads that use
// it.
void fixture_t::restore(const std::vector<buffer_t>& subset) {
  if (restore_by_set_up_) return repeat_set_up();
  if (snapshot_.empty()) return;
  const std::vector<buffer_t> buffers = workload_->buffers();
  for (const auto& [k, copy] : snapshot_) {
    const buffer_t& buffer = buffers.at(k);
    if (buffer.bytes() != copy.bytes()) return repeat_set_up();
    const bool is_selected =
        subset.empty() || std::ranges::contains(subset, buffer.data, &buffer_t::data);
    if (is_selected && copy.bytes() != 0) {
      copy_in_parallel(is_parallel_ ? team_size_ : 1, buffer.data, copy.data(), copy.bytes());
    }
  }
}

void fixture_t::repeat_set_up() {
  constexpr size_t page_bytes = 4096;
  workload_->set_up();
  for (int k = 0; k < halving_count_; ++k) halve_inputs(*workload_);
  for (int step = 0; step < shift_count_; ++step) shift_integer_inputs(*workload_, step);
  // Pre-fault the writable buffers, so that the next call's time includes no page faults.
  for (const buffer_t& buffer : workload_->buffers()) {
    auto* bytes = static_cast<volatile char*>(buffer.data);
    for (size_t k = 0; buffer.use != use_t::read && k < buffer.bytes(); k += page_bytes)
      bytes[k] = bytes[k];
  }
}

bool fixture_t::change_input() {
  restore();
  if (auto* cnn = dynamic_cast<cnn_workload_t*>(workload_.get())) {
    cnn->reseed();
  } else if (!halve_inputs(*workload_) && shift_count_ == 0) {
    return false;
  }
  ++halving_count_;
  take_snapshot();
  return true;
}

bool fixture_t::advance_input() {
  restore();
  halve_inputs(*workload_);
  ++halving_count_;
  const bool changed = has_integer_input() && shift_integer_inputs(*workload_, shift_count_++);
  take_snapshot();
  return changed;
}

// A layer's integers are masks and positions that depend on its other tensors.
bool fixture_t::has_integer_input() const {
  return dynamic_cast<cnn_workload_t*>(workload_.get()) == nullptr &&
         std::ranges::any_of(workload_->buffers(), is_integer_input);
}

}  // namespace layerprof
