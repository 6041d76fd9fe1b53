// One sweep of a five-point stencil: each inner cell of `out` is the mean of that cell of `in` and
// its four neighbours. The variants differ only in the order of the cells.

#include "harness/workloads/add_workload.hpp"
#include "layers/range.hpp"

namespace layerprof {
namespace {

class stencil_t : public workload_t {
 public:
  explicit stencil_t(const settings_t& settings)
      : height_(settings.positive("height", 1000)), width_(settings.positive("width", 3000)) {}

  work_t work() override {
    const double cells = static_cast<double>(height_) * static_cast<double>(width_);
    return {.memory = 2 * cells * sizeof(double), .flops = 5 * cells, .items = cells, .terms = 5};
  }

  // `in` has a border of one cell on each side.
  void set_up() override {
    in_ = tensor_t<double>({height_ + 2, width_ + 2});
    out_ = tensor_t<double>({height_, width_});
    fill_uniform(in_.data(), in_.size(), 1, 1);
  }

  std::vector<buffer_t> buffers() override {
    return {{"in", use_t::read, in_}, {"out", use_t::write, out_}};
  }

  void baseline() { sweep(all(height_), all(width_)); }

  void rows() {
#pragma omp parallel for
    for (size_t y = 0; y < height_; ++y) sweep(only(y), all(width_));
  }

  void columns() {
#pragma omp parallel for schedule(runtime)
    for (size_t x = 0; x < width_; ++x) sweep(all(height_), only(x));
  }

  void blocks() {
    const size_t block_height = params.positive("block_height", 100);
    const size_t block_width = params.positive("block_width", 1000);
#pragma omp parallel for collapse(2)
    for (size_t y = 0; y < divide_up(height_, block_height); ++y) {
      for (size_t x = 0; x < divide_up(width_, block_width); ++x) {
        sweep(all(height_).tile(y * block_height, block_height),
              all(width_).tile(x * block_width, block_width));
      }
    }
  }

 private:
  void sweep(range_t ys, range_t xs) const {
    for (size_t y = ys.begin; y < ys.end; ++y) {
      const double *above = in_.row(y), *centre = in_.row(y + 1), *below = in_.row(y + 2);
      double* out = out_.row(y);
      for (size_t x = xs.begin; x < xs.end; ++x) {
        out[x] = 0.2 * (above[x + 1] + centre[x] + centre[x + 1] + centre[x + 2] + below[x + 1]);
      }
    }
  }

  size_t height_, width_;
  tensor_t<double> in_, out_;
};

const bool added =
    add_workload<stencil_t>("stencil", {"height", "width"},
                            {{"baseline", &stencil_t::baseline},
                             {"rows", &stencil_t::rows},
                             {"columns", &stencil_t::columns, {"schedule"}},
                             {"blocks", &stencil_t::blocks, {"block_height", "block_width"}}});

}  // namespace
}  // namespace layerprof
