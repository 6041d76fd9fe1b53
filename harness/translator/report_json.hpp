#pragma once

#include <string>

#include "harness/translator/interface.hpp"

namespace layerprof::translator {

// Returns a JSON object. With a failure, it has `failure` and `failure_detail`. Otherwise it has
// `elapsed_time`, `busy_time`, `modules`, `count_names`, `threads` (a list of counts for each) and
// `sites` (a module's index, an address and the counts, for each instruction that has any).
// `extra_members` is inserted at its start, and must end with a comma unless it is empty.
std::string format_report(const report_t& report, std::string_view extra_members = {});

}  // namespace layerprof::translator
