#pragma once

// What a guest's own kernel thread does under translation.

#include "harness/translator/guest_thread.hpp"

namespace layerprof::translator {

// The kernel thread's main loop, on its host stack. `raw_thread` is its guest_thread_t.
[[noreturn]] void serve_commands(void* raw_thread);

// Performs thread.host_call, and updates the guest's registers with the result.
void perform_host_call(guest_thread_t& thread);

}  // namespace layerprof::translator
