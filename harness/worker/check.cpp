// The "check" operation, which compares one call of a point with the reference.

#include <omp.h>

#include <algorithm>
#include <utility>

#include "harness/check/checker.hpp"
#include "harness/check/torch_check.hpp"
#include "harness/worker/layer_workloads.hpp"
#include "harness/worker/observation.hpp"
#include "harness/worker/operations.hpp"
#include "harness/worker/reference_location.hpp"
#include "harness/worker/timing.hpp"
#include "harness/worker/trials.hpp"
#include "harness/workloads/device.hpp"

namespace layerprof {
namespace {

double compute_bytes_moved(workload_t& workload) {
  if (const double declared_bytes = workload.work().bytes; declared_bytes > 0)
    return declared_bytes;
  size_t bytes = 0;
  for (const buffer_t& buffer : workload.buffers()) {
    if (buffer.use != use_t::scratch)
      bytes += buffer.bytes() * (buffer.use == use_t::update ? 2 : 1);
  }
  return static_cast<double>(bytes);
}

class point_check_t {
 public:
  point_check_t(fixture_t& fixture, const json& request)
      : fixture_(fixture),
        request_(request),
        threads_(request.at("threads")),
        is_later_call_(request.at("input") != "first") {
    if (const json& tolerance = request.at("tolerance"); !tolerance.is_null()) {
      tolerance_ = {tolerance.at("relative"), tolerance.at("absolute")};
    }
  }

  // Each part takes the reference's outputs of the preceding parts as its input. Otherwise rounding
  // could flip a relu or a maximum, and two correct variants would diverge by far more than
  // rounding error.
  check_result_t check_parts(const std::vector<part_t>& parts, bool balance_gradients) {
    check_result_t result;
    for (const part_t& part : parts) {
      if (balance_gradients && part.balance) part.balance();
      result.compared |= std::ranges::any_of(part.buffers, &buffer_t::is_result);
      if (!part.reference) {
        run_observed(part);
        continue;
      }
      const comparison_t comparison{.buffers = [&] { return part.buffers; },
                                    .variant = [&] { run_observed(part); },
                                    .reference =
                                        [&] {
                                          part.reference();
                                          send_heartbeat();
                                        },
                                    .restore =
                                        [&] {
                                          if (!part.buffers.empty()) fixture_.restore(part.buffers);
                                        },
                                    .terms = part.terms,
                                    .is_seeded = true,
                                    .reference_location = locate_reference(request_, part)};
      result.failure = compare_with_reference(comparison, tolerance_, is_later_call_).failure;
      if (!result.failure.empty()) break;
    }
    return result;
  }

  // The workload's check() is valid only for the input from set_up(), so `run_user_check` is false
  // for other input. The same holds for the outputs that PyTorch computed for a layer's kernel.
  check_result_t check_workload(workload_t& workload, bool run_user_check) {
    if (auto* kernel = dynamic_cast<torch_kernel_t*>(&workload);
        kernel != nullptr && run_user_check) {
      return compare_with_torch(
          *kernel, [&] { run_observed(fixture_.call()); }, fixture_.call(), tolerance_,
          is_later_call_);
    }
    const auto reference = [&] {
      omp_set_num_threads(threads_);
      workload.reference()();
      send_heartbeat();
      fixture_.bind_variant();
    };
    check_result_t result = compare_with_reference(
        {.buffers = [&] { return workload.buffers(); },
         .variant = [&] { run_observed(fixture_.call()); },
         .reference = reference,
         .restore = [&] { fixture_.restore(); },
         .terms = workload.work().terms,
         .user_check = [&] { return run_user_check ? workload.check() : ""; }},
        tolerance_, is_later_call_);
    result.compared |= run_user_check && workload.overrides_check;
    return result;
  }

  // Without a reference, check() reports only whether the call left its arguments unchanged.
  check_result_t check_without_reference() {
    run_observed(fixture_.call());
    return {.repeatable = fixture_.workload().check().empty()};
  }

  json build_reply(const check_result_t& result) {
    const std::string stray_write = std::exchange(get_device_log().stray_write, {});
    return {{"failure", stray_write.empty() ? result.failure : stray_write},
            {"compared", result.compared},
            {"repeatable", result.repeatable},
            {"seconds", seconds_ - std::exchange(get_device_log().context_seconds, 0)},
            {"threads", thread_probe_.finish()}};
  }

 private:
  void run_observed(const part_t& part) {
    if (part.before_call) part.before_call();
    run_observed(part.call);
    if (part.after_call) part.after_call();
  }

  void run_observed(const call_t& call) {
    thread_probe_.resume();
    seconds_ += time_calls(call, 1);
    thread_probe_.pause();
    send_heartbeat();
  }

  fixture_t& fixture_;
  const json& request_;
  int threads_;
  bool is_later_call_;
  std::optional<tolerance_t> tolerance_;
  observation_t thread_probe_{"threads"};
  double seconds_ = 0;
};

}  // namespace

// The request's `input` is "first" for a new workload instance, then "same" or "other". `fresh`
// forces a new instance for any input. A request with a `trial` runs that instead.
json check_point(fixture_t& fixture, const json& request) {
  if (request.contains("trial")) return run_trial(fixture, request);
  if (request.at("fresh")) fixture.discard();
  fixture.select(request);
  workload_t& workload = fixture.workload();
  auto* cnn = dynamic_cast<cnn_workload_t*>(&workload);
  const std::vector<part_t> parts = cnn != nullptr ? cnn->get_parts() : std::vector<part_t>();
  if (cnn != nullptr &&
      !std::ranges::contains(parts, request.at("impl").get<std::string>(), &part_t::variant)) {
    return {{"never_called", true}};
  }
  const bool uses_other_input = request.at("input") == "other";
  if (uses_other_input && !fixture.change_input()) return {{"input_unchanged", true}};
  if (request.value("has_thread_pool", false)) wait_for_idle_threads();

  const double bytes = compute_bytes_moved(workload);
  point_check_t check(fixture, request);
  json reply = check.build_reply(cnn != nullptr ? check.check_parts(parts, uses_other_input)
                                 : request.value("has_reference", true)
                                     ? check.check_workload(workload, !uses_other_input)
                                     : check.check_without_reference());
  reply.update({{"bytes", bytes}, {"team_size", fixture.team_size()}});
  return reply;
}

}  // namespace layerprof
