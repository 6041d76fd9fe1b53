// The "translate" operation, which counts one call of a point under the translator.

#include "harness/worker/translate.hpp"

#include <dlfcn.h>
#include <omp.h>
#include <unistd.h>

#include "harness/check/checker.hpp"
#include "harness/translator/options_json.hpp"
#include "harness/worker/reference_location.hpp"
#include "harness/worker/timing.hpp"

namespace layerprof {
namespace {

translator::api_t load_translator(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW);
  if (library == nullptr) throw std::runtime_error(dlerror());
  return *static_cast<const translator::api_t*>(dlsym(library, "layerprof_translator"));
}

std::vector<pid_t> list_team_thread_ids(int team_size) {
  std::vector<pid_t> thread_ids(team_size);
#pragma omp parallel num_threads(team_size)
  thread_ids[omp_get_thread_num()] = gettid();
  return thread_ids;
}

class translated_call_t {
 public:
  translated_call_t(fixture_t& fixture, const json& request)
      : fixture_(fixture), request_(request), api_(load_translator(request.at("library"))) {}

  // Returns with every thread running natively, even if the call throws.
  void run() {
    const std::vector<pid_t> team = list_team_thread_ids(fixture_.team_size());
    translator::options_t options = translator::parse_options(request_, team.size());
    options.team = team;
    options.charges_callers = true;
    options.records_first_uses = true;
    api_.start(options);
    try {
      count_calls(options.machine);
    } catch (...) {
      api_.stop();
      throw;
    }
    api_.stop();
  }

  std::string_view get_report() const { return api_.format_report(); }

 private:
  // A sweep counts a call that follows another. A second call is simulated only if the first one's
  // cold L1 misses could be 1% of its misses. Otherwise its L2 and L3 misses are derived.
  void count_calls(const std::optional<machine_t>& machine) {
    if (request_.at("warm_up")) {
      time_calls(fixture_.call(), 1);
      fixture_.restore();
    }
    count_call();
    if (!machine || request_.value("cold", false)) return;
    // set_up() may move the buffers, in which case a second call would start as cold as the first.
    if (request_.value("restore_by_set_up", false) ||
        api_.get_l1_misses() >= 100 * machine->l1.lines * machine->cores)
      return api_.send(translator::request_t::count_as_second_call);
    fixture_.restore();
    api_.send(translator::request_t::reset_counts);
    count_call();
  }

  void count_call() {
    api_.send(translator::request_t::resume);
    fixture_.call()();
    api_.send(translator::request_t::pause);
    exit_if_forked();
  }

  fixture_t& fixture_;
  const json& request_;
  translator::api_t api_;
};

// Compares a layer function with its reference, whose results the check has usually stored, and any
// other call with a native one.
check_result_t check_translated_call(fixture_t& fixture, const json& request,
                                     translated_call_t& call) {
  auto* cnn = dynamic_cast<cnn_workload_t*>(&fixture.workload());
  comparison_t comparison{.buffers = [&] { return fixture.workload().buffers(); },
                          .variant = [&] { call.run(); },
                          .reference = [&] { time_calls(fixture.call(), 1); },
                          .restore = [&] { fixture.restore(); },
                          .terms = fixture.workload().work().terms,
                          .is_seeded = cnn != nullptr};
  const std::vector<part_t> parts = cnn != nullptr ? cnn->get_parts() : std::vector<part_t>();
  if (parts.size() == 1 && parts[0].reference) {
    comparison.reference = parts[0].reference;
    comparison.reference_location = locate_reference(request, parts[0]);
  }
  std::optional<tolerance_t> tolerance;
  if (const json& given = request.at("tolerance"); !given.is_null())
    tolerance = {given.at("relative"), given.at("absolute")};
  return compare_with_reference(comparison, tolerance, false);
}

}  // namespace

json translate_point(fixture_t& fixture, const json& request) {
  fixture.select(request);
  if (request.value("has_thread_pool", false)) wait_for_idle_threads();
  translated_call_t call(fixture, request);
  check_result_t check;
  if (request.at("check")) {
    check = check_translated_call(fixture, request, call);
  } else {
    call.run();
  }
  return {{"report", call.get_report()}, {"mismatch", check.repeatable ? check.failure : ""}};
}

}  // namespace layerprof
