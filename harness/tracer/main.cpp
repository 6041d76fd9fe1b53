// The tracer: a worker whose kernels report every memory access. Each process serves one trace, so
// that the heap layout, and therefore every result, is reproducible.

#include <unistd.h>

#include <csignal>
#include <future>

#include "harness/memory/machine_json.hpp"
#include "harness/tracer/tasks.hpp"
#include "harness/tracer/team.hpp"
#include "harness/tracer/uninstrumented_code.hpp"
#include "harness/worker/fixture.hpp"

namespace layerprof {
namespace {

simulation_t::options_t parse_simulation_options(const json& request) {
  simulation_t::options_t options{
      .threads = request.value("max_team_size", request.at("threads")),
      .races = request.value("races", false),
      .max_spans = request.value("max_spans", ~size_t{0}),
      .max_memory = request.value("max_memory", ~size_t{0}),
      .stop_at_first_fault = request.value("stop_at_first_fault", false)};
  if (options.threads > max_simulated_threads) {
    throw std::invalid_argument("the simulation is limited to " +
                                std::to_string(max_simulated_threads) + " threads");
  }
  options.machine = parse_machine(request.value("cache", json::object()), options.threads);
  if (request.contains("plot_accesses"))
    options.profile = {.plot_accesses = request["plot_accesses"]};
  if (const json window = request.value("window", json()); options.profile && !window.is_null()) {
    options.profile->window = {window.at(0), window.at(1)};
  }
  return options;
}

team_t::options_t parse_team_options(const json& request, size_t threads) {
  team_t::options_t options{
      threads, {}, std::chrono::duration<double>(request.value("stall_timeout", 1.0))};
  if (request.contains("schedule_index"))
    options.schedule_index = request["schedule_index"].get<size_t>();
  return options;
}

// The handler allocates, which is not async-signal-safe. That is accepted because a traced thread
// never returns from it.
void on_fault(int signal, siginfo_t* fault, void* /*context*/) {
  traced_thread_t* traced = current_thread;
  if (signal == SIGSEGV && uninstrumented_code::contains(fault->si_addr)) {
    if (traced != nullptr)
      traced->team().stop_thread(*traced, uninstrumented_code::make_stop_reason(fault->si_addr));
    usleep(10'000);  // a library's idle thread retries until the trace ends
    return;
  }
  std::signal(signal, SIG_DFL);
  if (traced != nullptr) traced->team().report_crash(*traced, signal);
  raise(signal);
}

void install_fault_handlers() {
  struct sigaction action{};
  action.sa_flags = SA_SIGINFO | SA_NODEFER;
  action.sa_sigaction = on_fault;
  for (const int signal : {SIGSEGV, SIGBUS, SIGFPE}) sigaction(signal, &action, nullptr);
}

json trace_point(fixture_t& fixture, const json& request) {
  const simulation_t::options_t options = parse_simulation_options(request);
  fixture.select(request);
  simulation_t simulation(fixture.workload().buffers(), options);
  const std::optional<machine_t>& machine = options.machine;
  team_t team(simulation, machine, parse_team_options(request, options.threads));
  // Tasks are traced only on request, because they add turns to every barrier.
  if (request.value("tasks", false)) task_scheduler = std::make_unique<task_scheduler_t>();
  uninstrumented_code::find_segments();
  install_fault_handlers();
  team.trace(fixture.call());

  // A sweep counts a warmed-up call. The call is traced a second time unless the initial cache
  // contents could change less than 1% of its misses and it is known to take the same path. If only
  // set_up() can restore the input, the buffers might move, so the first trace is used.
  const bool cold = request.value("cold", false);
  const bool has_few_misses =
      machine && !cold && simulation.count_l1_misses() < 100 * machine->l1.lines * machine->cores;
  const bool may_change_path =
      request.value("may_change_path", false) && simulation.may_have_written_state();
  if (request.value("warm_up", false) && !request.value("restore_by_set_up", false) &&
      (may_change_path || has_few_misses)) {
    fixture.restore();
    simulation.reset_counts();
    if (cold && machine) simulation.clear_caches(*machine);
    team.trace(fixture.call());
  } else if (request.value("warm_up", false) && !cold) {
    simulation.count_as_second_call();
  }
  return team.build_reply("finished");
}

json run_on_new_thread(const std::function<json()>& work) {
  return std::async(std::launch::async, work).get();
}

// The main thread's stack starts at a random offset within its page, and a new thread's does not. A
// new thread also has a separate malloc arena, so a kernel that overruns a buffer does not corrupt
// the tracer's data.
json set_up_and_trace(const json& request) {
  return run_on_new_thread([&] {
    fixture_t fixture;
    fixture.select(request);
    return run_on_new_thread([&] { return trace_point(fixture, request); });
  });
}

}  // namespace
}  // namespace layerprof

int main(int argc, char** argv) {
  return layerprof::serve(argc, argv, {{"trace", layerprof::set_up_and_trace}});
}
