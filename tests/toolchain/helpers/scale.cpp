// A workload whose work is all in helpers.

#include <vector>

#include "harness/workloads/add_workload.hpp"

extern "C" {
void scale_in_c(const double* in, double* out, int count);
void step(const double* in, double* out, int count);
void race_in_c();
void sort_in_c();
}

namespace layerprof {
namespace {

constexpr int count = 20'000;

class scale_t : public workload_t {
 public:
  explicit scale_t(const settings_t& /*settings*/) {}
  work_t work() override { return {.memory = 2.0 * count * sizeof(double)}; }

  void set_up() override {
    in_.assign(count, 1.5);
    out_.resize(count);
  }

  std::vector<buffer_t> buffers() override {
    return {{"in", use_t::read, in_}, {"out", use_t::write, out_}};
  }

  void c() { scale_in_c(in_.data(), out_.data(), count); }
  void cpp() { step(in_.data(), out_.data(), count); }

  void racy() {
    c();
    race_in_c();
  }

  void uninstrumented() {
    c();
    sort_in_c();
  }

 private:
  std::vector<double> in_, out_;
};

const bool added = add_workload<scale_t>("scale", {},
                                         {{"c", &scale_t::c},
                                          {"cpp", &scale_t::cpp},
                                          {"racy", &scale_t::racy},
                                          {"uninstrumented", &scale_t::uninstrumented}});

}  // namespace
}  // namespace layerprof
