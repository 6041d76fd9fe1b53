#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace layerprof {

// Returns the instruction sets that tuned kernels can use on this processor, best first.
std::vector<std::string> available_isas();

// Selects the instruction set of the tuned kernels for the whole process. Throws
// std::invalid_argument if `name` is not in available_isas().
void use_isa(std::string_view name);

// Returns the index of the selected instruction set in a dispatch table (simd/targets.hpp).
std::size_t isa_index();

// Returns the instruction set that plain variants are compiled for.
std::string_view plain_isa();

}  // namespace layerprof
