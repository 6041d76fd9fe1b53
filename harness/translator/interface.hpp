#pragma once

// The translator counts the instructions, cache misses and branches of any x86-64 code in its own
// process. It copies machine code block by block and adds code that records addresses, runs all
// threads in turn in the order of their instruction counts, and replays the records into the cache
// model and a branch predictor. docs/translator.md describes the design.

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "harness/memory/hierarchy.hpp"

namespace layerprof::translator {

// Why translation ended early. The process then continues natively, and the counts are invalid.
enum class failure_t : std::uint8_t {
  none,
  unsupported_system,       // the kernel disables FSGSBASE or forbids executable memory
  attach_timeout,           // detail: the ID of a thread that did not handle the attach signal
  unsupported_instruction,  // detail: its address
  unsupported_system_call,  // detail: its number
  fault,                    // detail: the address of an instruction that raises a signal
  child_process,            // a fork or an exec, outside a whole-program session
  too_many_threads,
  memory_limit,
  timeout,
};

struct options_t {
  std::optional<machine_t> machine{};  // without it, no cache is simulated
  // Threads 0 to team_size - 1 are placed by machine_t. Each further thread gets a core of its own.
  size_t team_size = 1;
  // Kernel thread IDs, by index. The calling thread is 0 if this is empty. Any other thread takes
  // the lowest free index when it first runs counted code.
  std::span<const pid_t> team{};
  bool charges_callers = false;     // attribute the events in libc and libm to the calling line
  bool records_first_uses = false;  // required by request_t::count_as_second_call
  size_t memory_limit = size_t{4} << 30;  // in bytes
  std::int64_t deadline = INT64_MAX;      // in nanoseconds on the monotonic clock
};

struct counts_t {
  std::uint64_t instructions = 0;  // excludes spin_instructions
  std::uint64_t spin_instructions = 0;
  std::uint64_t accesses = 0;
  std::uint64_t l1_misses = 0, l2_misses = 0, l3_misses = 0;
  std::uint64_t conflict = 0, true_sharing = 0, false_sharing = 0;  // causes of L1 misses
  std::uint64_t streamed_sharing = 0;  // sharing misses on the line after a recent one
  std::uint64_t branches = 0, branch_misses = 0;
};

// One instruction.
struct site_t {
  std::uint32_t module;   // index into report_t::modules
  std::uint64_t address;  // as in the module's ELF file
  counts_t counts{};
};

// It stays valid until the next call of api_t::start.
struct report_t {
  failure_t failure = failure_t::none;
  std::uint64_t failure_detail = 0;
  std::span<const counts_t> threads{};
  std::span<const site_t> sites{};
  std::span<const std::string_view> modules{};
  // Simulated time, in instructions: from `resume` to `pause`, and summed over the threads' work.
  std::uint64_t elapsed_time = 0, busy_time = 0;
};

enum class request_t : std::uint8_t {
  resume,
  pause,
  reset_counts,  // the caches and the predictors keep their state
  clear_caches,
  count_as_second_call,  // see hierarchy_t::count_as_second_call
  synchronize,           // returns when the calling thread's records have been replayed
  stop,                  // only for api_t::stop
};

// The library exports this as `layerprof_translator`. One thread makes all of the calls.
struct api_t {
  // Returns with every thread of the process under translation, and with counting paused.
  void (*start)(const options_t& options);
  // Does nothing after a failure.
  void (*send)(request_t request);
  // Returns the L1 misses that have been counted so far.
  std::uint64_t (*get_l1_misses)();
  // Returns with every thread running natively.
  const report_t& (*stop)();
  // Returns the last report as JSON, in memory that is valid until the next call.
  std::string_view (*format_report)();
  // Returns each thread's counts so far. They change in place while counting continues.
  std::span<const counts_t> (*get_thread_counts)();
};

}  // namespace layerprof::translator
