#pragma once

// Moves the process's threads between native and translated execution.

#include "harness/translator/session.hpp"

namespace layerprof::translator {

// Replaces current_session, and puts every thread under translation. If that fails, the threads
// continue natively and the session has a failure.
void start_session(const options_t& options,
                   void (*publish_report)(session_t&, ending_t) = nullptr);

// Called natively or by a guest. Does nothing if the session has ended.
void send_request(request_t request);

// Called by the scheduler. Each thread continues natively, once its system call has returned.
void detach_threads(session_t& session);

// For a thread that leaves the session. Its memory is freed once its kernel thread is done with it.
void retire_thread(guest_thread_t& thread);
void destroy_exited_threads();

}  // namespace layerprof::translator
