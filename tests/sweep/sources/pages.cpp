// Thread t touches 16 × (t + 1) new pages per call. The shim reports page faults as misses.

#include <omp.h>
#include <sys/mman.h>

#include "harness/workloads/add_workload.hpp"

namespace layerprof {
namespace {

struct pages_t : workload_t {
  explicit pages_t(const settings_t& /*settings*/) {}
  work_t work() override { return {}; }
  void set_up() override {}
  std::vector<buffer_t> buffers() override { return {}; }

  void touch() {
#pragma omp parallel
    {
      const size_t page_bytes = 4096, bytes = page_bytes * 16 * (omp_get_thread_num() + 1);
      void* mapping = mmap(nullptr, bytes, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      for (size_t k = 0; k < bytes; k += page_bytes) static_cast<volatile char*>(mapping)[k] = 1;
      munmap(mapping, bytes);
    }
  }
};

const bool added = add_workload<pages_t>("pages", {}, {{"touch", &pages_t::touch}});

}  // namespace
}  // namespace layerprof
