#pragma once

// Runs one command and the processes that it leaves in the background.

#include <cstdint>
#include <string>
#include <vector>

namespace layerprof {

enum class output_mode_t : std::uint8_t {
  stream,   // read as it is written, which takes CPU time from the command
  buffer,   // left in the pipes until the command ends, unless it fills them
  discard,  // sent to /dev/null
};

struct command_t {
  std::vector<std::string> arguments;
  std::vector<std::string> environment;  // NAME=VALUE
  std::string stdin_path;
  output_mode_t output_mode = output_mode_t::stream;
  std::string output_prefix;  // if not empty, the output is saved in PREFIX.stdout and .stderr
  double idle_timeout = 0;    // background processes are terminated after this many idle seconds
  double timeout = 0;         // they are also terminated this many seconds after the start
};

struct command_result_t {
  int exit_code = 0;              // of the first process
  int signal = 0;                 // that terminated the first process, or 0
  double seconds = 0;             // until the end of all work, including that in the background
  double foreground_seconds = 0;  // until the first process exited
  double user_seconds = 0, system_seconds = 0;
  size_t output_bytes = 0;
  std::string output_tail;
  double max_pause_seconds = 0;  // the longest idle period after which background work continued
  std::vector<std::string> terminated_names;  // of the background processes that did not exit
  bool is_timed_out = false;                  // they were still working at `timeout`
};

// Runs `command`, and returns when none of its descendants is left. The caller must be a
// single-threaded subreaper without other children. Throws if the command cannot be started.
command_result_t run_command(command_t command);

}  // namespace layerprof
