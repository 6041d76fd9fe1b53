// The workload whose call is one complete run of a program. Its parameter `launch` is JSON, which
// layerprof/executors/program_runs.py builds.

#include <unistd.h>

#include <csignal>
#include <cstring>
#include <optional>

#include "harness/worker/command.hpp"
#include "harness/worker/operations.hpp"
#include "harness/worker/timing.hpp"

namespace layerprof {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(command_result_t, exit_code, signal, seconds, foreground_seconds,
                                   user_seconds, system_seconds, output_bytes, output_tail,
                                   max_pause_seconds, terminated_names, is_timed_out)

namespace {

// The `environment` of `spec` is added to this process's.
command_t parse_command(const json& spec) {
  const std::map<std::string, output_mode_t> output_modes = {{"stream", output_mode_t::stream},
                                                             {"buffer", output_mode_t::buffer},
                                                             {"discard", output_mode_t::discard}};
  command_t command;
  command.arguments = spec.at("arguments");
  command.stdin_path = spec.at("stdin_path");
  command.output_mode = output_modes.at(spec.at("output_mode"));
  command.idle_timeout = spec.at("idle_timeout");
  command.timeout = spec.at("timeout");
  const json& overrides = spec.at("environment");
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!overrides.contains(std::string(*entry, std::strcspn(*entry, "=")))) {
      command.environment.emplace_back(*entry);
    }
  }
  for (const auto& [name, value] : overrides.items()) {
    command.environment.push_back(name + "=" + value.get<std::string>());
  }
  return command;
}

// Ends the request. `key` names `result` in the reply.
struct command_failure_t {
  const char* key;
  command_result_t result;
};

class program_workload_t : public workload_t {
 public:
  work_t work() override { return {}; }
  std::vector<buffer_t> buffers() override { return {}; }
  call_t reference() override { return {}; }

  // Under `restore_by_set_up`, this precedes every call and is not timed.
  void set_up() override {
    if (!prepare_) return;
    const command_result_t result = run_command(*prepare_);
    if (result.exit_code != 0 || result.signal != 0 || result.is_timed_out) {
      throw command_failure_t{"failed_prepare", result};
    }
    send_heartbeat();
  }

  call_t variant(const std::string& /*name*/) override {
    const json launch = json::parse(params.text("launch"));
    program_ = parse_command(launch.at("program"));
    if (!launch.at("prepare").is_null()) prepare_ = parse_command(launch.at("prepare"));
    exit_codes_ = launch.at("exit_codes").get<std::vector<int>>();
    output_directory_ = launch.at("output_directory");
    return [this] { run_program(); };
  }

  std::vector<command_result_t> runs;

 private:
  // If the program fails, the worker exits with the same status or signal, which Python reports.
  void run_program() {
    const double start = read_clock_seconds();
    if (!output_directory_.empty()) {
      program_.output_prefix = output_directory_ + "/" + std::to_string(runs.size());
    }
    const command_result_t& result = runs.emplace_back(run_command(program_));
    if (result.signal != 0) raise(result.signal);
    if (result.signal != 0) _exit(128 + result.signal);  // this process ignores the signal
    if (!std::ranges::contains(exit_codes_, result.exit_code)) _exit(result.exit_code);
    if (result.is_timed_out) throw command_failure_t{"unfinished_run", result};
    send_heartbeat();
    exclude_from_timing(read_clock_seconds() - start - result.seconds);
  }

  command_t program_;
  std::optional<command_t> prepare_;
  std::vector<int> exit_codes_;
  std::string output_directory_;  // if not empty, run N saves N.stdout and N.stderr there
};

const bool added =
    add_workload_kind({"whole program",
                       {},
                       [](const settings_t&) { return std::make_unique<program_workload_t>(); },
                       {}});

}  // namespace

json sample_program(fixture_t& fixture, const json& request) {
  fixture.discard();
  try {
    json reply = sample_point(fixture, request);
    reply["runs"] = dynamic_cast<program_workload_t&>(fixture.workload()).runs;
    return reply;
  } catch (const command_failure_t& failure) {
    return {{failure.key, failure.result}};
  }
}

}  // namespace layerprof
