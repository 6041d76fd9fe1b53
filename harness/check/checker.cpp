#include "harness/check/checker.hpp"

#include <algorithm>
#include <bit>
#include <cfenv>
#include <cstring>
#include <sstream>

#include "harness/check/numbers.hpp"
#include "layers/tensor.hpp"

namespace layerprof {
namespace {

constexpr size_t max_mismatches = 1 << 22;  // per batch, which bounds the checker's memory

// Hashes a cache line at a time in independent lanes, so that memory bandwidth is the limit. Every
// step is invertible, so a change of one word always changes its lane.
size_t hash_input(const buffer_t& buffer) {
  if (buffer.use != use_t::read) return 0;
  std::array<std::uint64_t, 8> lanes{};
  std::string_view bytes(static_cast<const char*>(buffer.data), buffer.bytes());
  for (; bytes.size() >= sizeof lanes; bytes.remove_prefix(sizeof lanes)) {
    for (size_t k = 0; k < lanes.size(); ++k) {
      std::uint64_t word = 0;
      std::memcpy(&word, bytes.data() + k * sizeof word, sizeof word);
      lanes[k] = std::rotl((lanes[k] + word + 1) * 0x9e3779b97f4a7c15, 29);
    }
  }
  const std::hash<std::string_view> hash;
  return hash({reinterpret_cast<const char*>(lanes.data()), sizeof lanes}) ^ hash(bytes);
}

std::string format_element(const buffer_t& buffer, size_t index) {
  std::string name = buffer.name;
  index = index * buffer.scalar_type.bytes / buffer.element_bytes;
  size_t stride = buffer.count;
  for (const size_t extent : buffer.extents) {
    stride /= extent;
    name.append("[").append(std::to_string(index / stride % extent)).append("]");
  }
  return name;
}

void set_rounding(int mode) {
#pragma omp parallel
  std::fesetround(mode);
}

class checker_t {
 public:
  checker_t(const comparison_t& comparison, std::optional<tolerance_t> tolerance,
            bool is_later_call)
      : comparison_(comparison), tolerance_(tolerance), poison_(is_later_call) {}

  check_result_t run() {
    std::vector<size_t> hashes;
    for (const buffer_t& buffer : comparison_.buffers()) hashes.push_back(hash_input(buffer));
    poison_outputs();
    comparison_.variant();
    for (const buffer_t& buffer : comparison_.buffers()) {
      if (hash_input(buffer) != hashes.at(actual_.size())) {
        return {"the variant modifies the read-only buffer " + buffer.name};
      }
      tensor_t<std::byte>& copy = actual_.emplace_back();
      if (!buffer.is_result() || buffer.bytes() == 0) continue;
      copy = tensor_t<std::byte>({buffer.bytes()});
      std::memcpy(copy.data(), buffer.data, buffer.bytes());
    }
    const std::string user_failure = comparison_.user_check ? comparison_.user_check() : "";

    is_loaded_ = stored_reference_t(comparison_.reference_location, hashes, comparison_.buffers())
                     .load_or_compute([this] { run_reference(); });
    const std::vector<buffer_t> buffers = comparison_.buffers();
    for (size_t buffer_index = 0; buffer_index < buffers.size() && result_.failure.empty();
         ++buffer_index) {
      if (buffers[buffer_index].is_result())
        result_.failure = check_reference(buffers[buffer_index], buffer_index);
    }
    for (size_t buffer_index = 0; buffer_index < buffers.size() && result_.failure.empty();
         ++buffer_index) {
      if (buffers[buffer_index].is_result()) result_.failure = check_output(buffer_index);
    }
    if (result_.failure.empty()) result_.failure = user_failure;
    return result_;
  }

 private:
  using mismatches_t = std::vector<mismatch_t>;

  buffer_t get_buffer(size_t buffer_index) const { return comparison_.buffers().at(buffer_index); }

  void poison_outputs() const {
    for (const buffer_t& buffer : comparison_.buffers()) {
      if (buffer.use == use_t::write) poison_.fill(buffer);
    }
  }

  // Runs the reference with its inputs perturbed by a relative error of up to `noise`. Inputs that
  // hold only integers are not perturbed: a changed index would select another element, and the
  // resulting jump would widen the tolerance enough to hide any error.
  void run_reference(double noise = 0, int rounding = FE_TONEAREST) {
    comparison_.restore();
    poison_outputs();
    std::vector<buffer_t> perturbed_inputs = comparison_.buffers();
    std::erase_if(perturbed_inputs, [&](const buffer_t& buffer) {
      const bool is_input = buffer.use == use_t::read || buffer.use == use_t::update;
      return noise == 0 || !is_input || has_only_integral_values(buffer);
    });
    const auto toggle = [&](use_t use) {
      for (const buffer_t& buffer : perturbed_inputs) {
        if (buffer.use == use) toggle_noise(buffer, noise, reference_run_count_);
      }
    };
    toggle(use_t::read);
    toggle(use_t::update);
    if (rounding != FE_TONEAREST) set_rounding(rounding);
    comparison_.reference();
    if (rounding != FE_TONEAREST) set_rounding(FE_TONEAREST);
    toggle(use_t::read);
    is_unperturbed_ = noise == 0 && rounding == FE_TONEAREST;
    is_loaded_ = false;
    ++reference_run_count_;
  }

  std::string check_reference(const buffer_t& result, size_t buffer_index) {
    if (result.bytes() != actual_[buffer_index].bytes())
      return "the variant changes the size of " + result.name;
    bool written = false;
    for (size_t i = 0; i < result.scalar_count() && !written; ++i) {
      written = result.use == use_t::update || !poison_.is_present_at(result, result.data, i);
    }
    result_.compared |= written;
    std::string failure;
    visit_floats(result, result.data, [&](auto values) {
      for (size_t i = 0; i < values.size() && failure.empty(); ++i) {
        if (!std::isnan(values[i]) || !poison_t::has_propagated_to(result, result.data, i))
          continue;
        failure =
            "the reference computes " + format_element(result, i) +
            " from the previous contents of a use_t::write buffer; clear that buffer first, or "
            "list it as use_t::update";
      }
    });
    return failure;
  }

  std::string check_output(size_t buffer_index) {
    for (size_t first_index = 0;;) {
      if (!is_unperturbed_) run_reference();
      const buffer_t result = get_buffer(buffer_index);
      const double min_magnitude = comparison_.is_seeded ? compute_median_magnitude(result) : 0;
      const tolerance_t rounding =
          compute_rounding_tolerance(result, comparison_.terms, min_magnitude);
      mismatches_t mismatches =
          find_mismatches(result, actual_[buffer_index].data(), tolerance_.value_or(rounding),
                          first_index, max_mismatches);
      if (mismatches.empty()) return {};
      if (is_loaded_) {
        run_reference();
        continue;
      }
      const bool has_more = mismatches.size() == max_mismatches;
      first_index = mismatches.back().index + 1;
      if (std::string failure = detect_nondeterminism(buffer_index, mismatches); !failure.empty())
        return failure;
      if (!tolerance_ && rounding.relative > 0)
        discard_rounding_errors(buffer_index, rounding.relative, mismatches);
      if (!mismatches.empty()) return format_mismatches(buffer_index, mismatches, has_more);
      if (!has_more) return {};
    }
  }

  // Returns how much the latest run of the reference changed each mismatched element.
  std::vector<double> compute_reference_deltas(size_t buffer_index,
                                               const mismatches_t& mismatches) const {
    const buffer_t result = get_buffer(buffer_index);
    std::vector<double> deltas(mismatches.size());
    for (size_t i = 0; i < mismatches.size() && result.bytes() == actual_[buffer_index].bytes();
         ++i) {
      const auto value = static_cast<double>(read_scalar(result, result.data, mismatches[i].index));
      if (std::isfinite(value - mismatches[i].expected)) deltas[i] = value - mismatches[i].expected;
    }
    return deltas;
  }

  // Returns a failure if two runs of the reference differ by more than the rounding of a parallel
  // sum. The variation of such a reference must not be used to widen the tolerance.
  std::string detect_nondeterminism(size_t buffer_index, const mismatches_t& mismatches) {
    if (comparison_.is_seeded) return {};
    double scale = compute_max_magnitude(get_buffer(buffer_index));
    for (const buffer_t& buffer : comparison_.buffers()) {
      if (buffer.use == use_t::read) scale = std::max(scale, compute_max_magnitude(buffer));
    }
    const double rounding =
        scale *
        std::sqrt(compute_rounding_tolerance(get_buffer(buffer_index), comparison_.terms).relative);
    run_reference();
    const std::vector<double> deltas = compute_reference_deltas(buffer_index, mismatches);
    for (size_t i = 0; i < mismatches.size(); ++i) {
      if (std::abs(deltas[i]) <= std::max(rounding, mismatches[i].tolerance)) continue;
      result_.repeatable = false;
      return "the reference is not deterministic: " +
             format_element(get_buffer(buffer_index), mismatches[i].index) +
             " differs between calls; it has a data race, or state that buffers() does not list";
    }
    return {};
  }

  // Removes the mismatches that rounding explains. When terms cancel, the magnitude of a result
  // does not bound that of its terms. Their magnitude is estimated from how much the reference's
  // result changes under perturbed inputs and under directed rounding.
  void discard_rounding_errors(size_t buffer_index, double relative, mismatches_t& mismatches) {
    constexpr int max_attempts = 8;
    // An error this many times the tolerance after three attempts is final.
    constexpr double early_exit_factor = 1e3;
    for (int attempt = 0; attempt < max_attempts && !mismatches.empty(); ++attempt) {
      if (attempt != 1) run_reference(relative);
      const std::vector<double> deltas = attempt == 1
                                             ? estimate_rounding_error(buffer_index, mismatches)
                                             : compute_reference_deltas(buffer_index, mismatches);
      for (size_t i = 0; i < mismatches.size(); ++i) {
        mismatches[i].tolerance = std::max(mismatches[i].tolerance, std::abs(deltas[i]));
      }
      std::erase_if(mismatches,
                    [](const auto& mismatch) { return mismatch.error <= mismatch.tolerance; });
      const auto is_far_outside = [](const auto& mismatch) {
        return mismatch.error > early_exit_factor * mismatch.tolerance;
      };
      if (attempt >= 2 && std::ranges::any_of(mismatches, is_far_outside)) return;
    }
  }

  // Estimates each element's rounding error from runs that round up and down. Directed rounding
  // errors grow linearly with the term count, and round-to-nearest errors as its square root unless
  // they are biased. A bias shows as a result that is closer to one of the two extremes.
  std::vector<double> estimate_rounding_error(size_t buffer_index, const mismatches_t& mismatches) {
    run_reference(0, FE_UPWARD);
    std::vector<double> error = compute_reference_deltas(buffer_index, mismatches);
    run_reference(0, FE_DOWNWARD);
    const std::vector<double> downward_deltas = compute_reference_deltas(buffer_index, mismatches);
    const double scale_factor =
        std::min(1.0, 8 / std::sqrt(static_cast<double>(comparison_.terms)));
    for (size_t i = 0; i < mismatches.size(); ++i) {
      error[i] = std::max(scale_factor * std::abs(error[i] - downward_deltas[i]),
                          std::abs(error[i] + downward_deltas[i]));
    }
    return error;
  }

  std::string format_mismatches(size_t buffer_index, const mismatches_t& mismatches,
                                bool has_more) const {
    const buffer_t result = get_buffer(buffer_index);
    const mismatch_t& worst = find_worst_mismatch(mismatches);
    const bool is_written = result.use == use_t::write;
    std::ostringstream text;
    text.precision(12);
    text << format_element(result, worst.index);
    if (result.scalar_type.kind == scalar_type_t::opaque) {
      text << " differs from the reference's";
    } else if (is_written &&
               poison_.is_present_at(result, actual_[buffer_index].data(), worst.index)) {
      text << " is never written, expected " << worst.expected;
    } else if (is_written && poison_.is_present_at(result, result.data, worst.index)) {
      text << " is " << worst.actual << ", but the reference leaves it unwritten";
    } else {
      text << " is " << worst.actual << ", expected " << worst.expected;
      text.precision(2);
      if (worst.tolerance > 0) text << " within " << worst.tolerance;
    }
    text << " (" << (has_more ? "at least " : "") << mismatches.size() << " of "
         << result.scalar_count() << " elements differ)";
    if (poison_t::has_propagated_to(result, actual_[buffer_index].data(), worst.index)) {
      text << "; the check fills results with NaN first, so clear them before adding to them";
    }
    return text.str();
  }

  const comparison_t& comparison_;
  std::optional<tolerance_t> tolerance_;
  poison_t poison_;
  std::vector<tensor_t<std::byte>> actual_;  // the variant's outputs, by buffer index
  check_result_t result_;
  std::uint64_t reference_run_count_ = 0;
  // Whether the latest reference run had no noise and rounded to nearest.
  bool is_unperturbed_ = true;
  bool is_loaded_ = false;  // the result buffers hold stored results of the reference
};

}  // namespace

check_result_t compare_with_reference(const comparison_t& comparison,
                                      std::optional<tolerance_t> tolerance, bool is_later_call) {
  return checker_t(comparison, tolerance, is_later_call).run();
}

}  // namespace layerprof
