// Kernels for layers of PyTorch, each with a correct variant and one with a typical error.

#include <cmath>
#include <cstdint>
#include <numbers>

#include "harness/workloads/add_workload.hpp"

namespace layerprof {
namespace {

// RMSNorm and GroupNorm normalize rows, and then scale each channel.
class norm_t : public workload_t {
 public:
  explicit norm_t(const settings_t& settings)
      : is_grouped_(settings.has("num_groups")),
        element_count_(settings.positive("element_count")),
        row_count_(is_grouped_ ? settings.positive("extent0") * settings.positive("num_groups")
                               : settings.positive("row_count")),
        channel_count_(settings.positive(is_grouped_ ? "num_channels" : "width")),
        channel_stride_(is_grouped_ ? element_count_ / settings.positive("extent0") / channel_count_
                                    : 1),
        eps_(settings.number("eps")) {}

  work_t work() override { return {.terms = element_count_ / row_count_}; }

  void set_up() override {
    in_ = out_ = std::vector<float>(element_count_);
    weight_ = std::vector<float>(channel_count_);
  }

  std::vector<buffer_t> buffers() override {
    return {
        {"weight", use_t::read, weight_}, {"in", use_t::read, in_}, {"out", use_t::write, out_}};
  }

  void run_correct() { normalize(true); }
  void run_wrong() { normalize(false); }

 private:
  void normalize(bool uses_weight) {
    const size_t width = element_count_ / row_count_;
#pragma omp parallel for
    for (size_t row = 0; row < row_count_; ++row) {
      const size_t first = row * width, last = first + width;
      double mean = 0, variance = 0;
      for (size_t k = first; k < last && is_grouped_; ++k)
        mean += in_[k] / static_cast<double>(width);
      for (size_t k = first; k < last; ++k)
        variance += std::pow(in_[k] - mean, 2) / static_cast<double>(width);
      for (size_t k = first; k < last; ++k) {
        const float weight = uses_weight ? weight_[k / channel_stride_ % channel_count_] : 1;
        out_[k] = static_cast<float>((in_[k] - mean) / std::sqrt(variance + eps_) * weight);
      }
    }
  }

  bool is_grouped_;
  size_t element_count_, row_count_, channel_count_, channel_stride_;
  double eps_;
  std::vector<float> in_, weight_, out_;
};

class gelu_t : public workload_t {
 public:
  explicit gelu_t(const settings_t& settings) : count_(settings.positive("element_count")) {}

  work_t work() override { return {}; }
  void set_up() override { values_.assign(count_, 0); }
  std::vector<buffer_t> buffers() override { return {{"values", use_t::update, values_}}; }

  void run_correct() {
    for (float& x : values_) x *= 0.5F * (1 + std::erf(x / std::numbers::sqrt2_v<float>));
  }

  // The approximation that approximate = "tanh" selects.
  void run_wrong() {
    for (float& x : values_) x *= 0.5F * (1 + std::tanh(0.7978846F * (x + 0.044715F * x * x * x)));
  }

 private:
  size_t count_;
  std::vector<float> values_;
};

class embedding_t : public workload_t {
 public:
  explicit embedding_t(const settings_t& settings)
      : index_count_(settings.positive("element_count")),
        row_count_(settings.positive("num_embeddings")),
        width_(settings.positive("embedding_dim")) {}

  work_t work() override { return {}; }

  void set_up() override {
    indices_.assign(index_count_, 0);
    weight_.assign(row_count_ * width_, 0);
    out_.assign(index_count_ * width_, 0);
  }

  std::vector<buffer_t> buffers() override {
    return {{"indices", use_t::read, indices_},
            {"weight", use_t::read, weight_},
            {"out", use_t::write, out_}};
  }

  void run_correct() { copy_rows(index_count_); }
  void run_wrong() { copy_rows(index_count_ - 1); }

 private:
  void copy_rows(size_t count) {
    for (size_t k = 0; k < count * width_; ++k)
      out_[k] = weight_[static_cast<size_t>(indices_[k / width_]) * width_ + k % width_];
  }

  size_t index_count_, row_count_, width_;
  std::vector<std::int64_t> indices_;
  std::vector<float> weight_, out_;
};

// The wrong variant is first, so only PyTorch's outputs can show that the other one is correct.
template <class Workload>
bool add_kernel(const std::string& name) {
  return add_workload<Workload>(
      name, {}, {{"wrong", &Workload::run_wrong}, {"correct", &Workload::run_correct}});
}

const bool added = add_kernel<norm_t>("RMSNorm") && add_kernel<norm_t>("group_norm") &&
                   add_kernel<gelu_t>("gelu") && add_kernel<embedding_t>("Embedding");

}  // namespace
}  // namespace layerprof
