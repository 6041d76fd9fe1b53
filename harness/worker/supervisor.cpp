// `layerprof-supervisor COMMAND...` runs a command, such as a compiler, and kills it with all of
// its descendants if layerprof exits first.

#include <spawn.h>

#include <cstdio>
#include <cstring>

#include "harness/worker/descendants.hpp"

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  layerprof::exit_with_parent();
  pid_t child = 0;
  if (const int error = posix_spawnp(&child, argv[1], nullptr, nullptr, argv + 1, environ)) {
    std::fprintf(stderr, "cannot start %s: %s\n", argv[1], std::strerror(error));
    return 127;
  }
  int status = 0;
  waitpid(child, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
