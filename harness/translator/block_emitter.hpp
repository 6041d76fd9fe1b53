#pragma once

#include "harness/translator/block_plan.hpp"
#include "harness/translator/code_buffer.hpp"

namespace layerprof::translator {

// Emits the translation of a block, and returns its entry point. If `is_mutable`, the translation
// first checks that the guest's code is unchanged.
uint8_t* emit_block(code_buffer_t& buffer, std::span<const instruction_t> instructions,
                    const block_plan_t& plan, uint32_t block_index, bool is_mutable);

}  // namespace layerprof::translator
