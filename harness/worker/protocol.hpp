#pragma once

// The protocol between Python and a worker: JSON lines over two dedicated pipes, so that a kernel's
// output cannot corrupt it. A request is an object with an `op`. A reply is an object, which has an
// `error` message if the request failed.

#include <functional>
#include <map>
#include <nlohmann/json.hpp>
#include <string>

#include "layers/settings.hpp"

namespace layerprof {

using json = nlohmann::json;
using handler_t = std::function<json(const json& request)>;

// Converts a JSON object to settings. Values other than strings are stored as JSON text.
settings_t parse_settings(const json& object);

void send_reply(const json& reply);

// Signals to Python that a call has finished, which restarts the timeout.
void send_heartbeat();

// Exits if this process is a kernel's forked child that returned from the call, so that it does not
// become a second worker.
void exit_if_forked();

// Serves requests until the request pipe closes. argv[1] and argv[2] are the file descriptors of
// the request and reply pipes.
//
// The "load" operation is always available. It opens a shared library, which registers its variants
// and workloads. If a symbol is undefined, the error reply has its mangled name in
// `undefined_symbol`.
int serve(int argc, char** argv, std::map<std::string, handler_t> handlers);

}  // namespace layerprof
