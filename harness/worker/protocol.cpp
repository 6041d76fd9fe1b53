#include "harness/worker/protocol.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "harness/worker/descendants.hpp"

namespace layerprof {
namespace {

FILE* replies = nullptr;
bool is_forked_child = false;

// Python detects a crash by EOF on the reply pipe, so a kernel's child processes must not keep it
// open.
void close_reply_pipe_in_children() {
  fcntl(fileno(replies), F_SETFD, FD_CLOEXEC);
  pthread_atfork(nullptr, nullptr, [] {
    is_forked_child = true;
    close(fileno(replies));
  });
}

// Applies OMP_STACKSIZE, which Python sets in bytes, to the main thread and to non-OpenMP threads.
// The OpenMP runtime applies it to the threads that it creates.
void apply_stack_size() {
  const char* text = std::getenv("OMP_STACKSIZE");
  if (text == nullptr) return;
  rlimit limit{};
  getrlimit(RLIMIT_STACK, &limit);
  limit.rlim_cur = std::min<rlim_t>(std::stoull(text), limit.rlim_max);
  setrlimit(RLIMIT_STACK, &limit);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, std::stoull(text));
  pthread_setattr_default_np(&attributes);
  pthread_attr_destroy(&attributes);
}

// The request's `path` is an array of bytes, since it need not be valid UTF-8.
json load_library(const json& request) {
  const auto bytes = request.at("path").get<std::vector<char>>();
  const std::string path(bytes.begin(), bytes.end());
  if (dlopen(path.c_str(), RTLD_NOW) != nullptr) return json::object();

  // dlerror() is the only source of the symbol's name: "PATH: undefined symbol: NAME[, version V]".
  const std::string message = dlerror();
  constexpr std::string_view marker = ": undefined symbol: ";
  json reply = {{"error", message}};
  if (const size_t position = message.rfind(marker); position != std::string::npos) {
    const std::string symbol = message.substr(position + marker.size());
    reply["undefined_symbol"] = symbol.substr(0, symbol.find(','));
  }
  return reply;
}

}  // namespace

settings_t parse_settings(const json& object) {
  settings_t settings;
  for (const auto& [name, value] : object.items()) {
    settings.values.emplace(name, value.is_string() ? value.get<std::string>() : value.dump());
  }
  return settings;
}

void exit_if_forked() {
  if (is_forked_child) _exit(0);
}

void send_heartbeat() {
  exit_if_forked();
  std::fputc(' ', replies);
  std::fflush(replies);
}

void send_reply(const json& reply) {
  exit_if_forked();
  std::fflush(stdout);  // so that a kernel's output is attributed to this request
  std::fprintf(replies, "%s\n", reply.dump(-1, ' ', false, json::error_handler_t::replace).c_str());
  std::fflush(replies);
}

int serve(int argc, char** argv, std::map<std::string, handler_t> handlers) {
  if (argc != 3) {
    std::fputs("This program is started by layerprof; try `layerprof --help`.\n", stderr);
    return 2;
  }
  exit_with_parent();
  const rlimit no_core_files{0, 0};
  setrlimit(RLIMIT_CORE, &no_core_files);

  FILE* requests = fdopen(std::stoi(argv[1]), "r");
  fcntl(fileno(requests), F_SETFD, FD_CLOEXEC);
  replies = fdopen(std::stoi(argv[2]), "w");
  close_reply_pipe_in_children();
  apply_stack_size();
  handlers.emplace("load", load_library);
  char* line = nullptr;
  for (std::size_t capacity = 0; getline(&line, &capacity, requests) > 0;) {
    try {
      const json request = json::parse(line);
      send_reply(handlers.at(request.at("op"))(request));
    } catch (const std::exception& error) {
      send_reply({{"error", error.what()}});
    }
  }
  std::free(line);
  kill_descendants();
  return 0;
}

}  // namespace layerprof
