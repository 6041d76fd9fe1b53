// Appends the files that each process is started from to the file LAYERPROF_FILE_LOG: its
// executable or script, its libraries, and its arguments, which may name more.
//
// A probe's reply cannot list these, because a process that calls exec writes none. The log has one
// record per executed image. A record is a list of NUL-terminated strings that starts with the
// working directory and ends with an empty string.

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstdlib>
#include <cstring>
#include <span>
#include <string>

namespace layerprof::observer {
namespace {

// Appends a record with `strings`, which are NUL-terminated. It allocates no memory, so the child
// of a vfork may call it.
void append_file_record(std::string_view strings) {
  const char* log_path = std::getenv("LAYERPROF_FILE_LOG");
  std::array<char, PATH_MAX> directory{};
  if (log_path == nullptr || getcwd(directory.data(), directory.size()) == nullptr) return;
  const int fd = open(log_path, O_WRONLY | O_APPEND | O_CLOEXEC);
  char terminator = 0;
  const std::array<iovec, 3> parts = {{{directory.data(), std::strlen(directory.data()) + 1},
                                       {const_cast<char*>(strings.data()), strings.size()},
                                       {&terminator, 1}}};
  if (fd >= 0) writev(fd, parts.data(), parts.size());
  close(fd);
}

[[gnu::constructor]] void log_initial_files(int argc, char** argv) {
  if (std::getenv("LAYERPROF_FILE_LOG") == nullptr) return;
  const int saved_errno = errno;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  std::string strings = reinterpret_cast<const char*>(getauxval(AT_EXECFN)) + std::string(1, 0);
  for (const char* argument : std::span(argv, argc)) {
    if (*argument != 0) strings.append(argument).push_back(0);
  }
  const auto visit = [](dl_phdr_info* module, size_t /*size*/, void* data) {
    if (module->dlpi_name[0] == 0) return 0;
    static_cast<std::string*>(data)->append(module->dlpi_name).push_back(0);
    return 0;
  };
  dl_iterate_phdr(visit, &strings);
  append_file_record(strings);
  errno = saved_errno;
}

// It is resolved in advance, because dlsym is not safe in the child of a vfork.
auto* const next_execve = reinterpret_cast<decltype(&execve)>(dlsym(RTLD_NEXT, "execve"));

}  // namespace

// A static executable does not load the observer, so the shell that starts it logs it.
extern "C" [[gnu::visibility("default")]] int execve(const char* path, char* const* argv,
                                                     char* const* envp) noexcept {
  append_file_record({path, std::strlen(path) + 1});
  if (next_execve != nullptr) return next_execve(path, argv, envp);
  return static_cast<int>(syscall(SYS_execve, path, argv, envp));  // before our initializers
}

}  // namespace layerprof::observer
