// The epilogue of a matrix product: stores, adds or applies sums that the microkernel cannot write.
#if defined(LAYERPROF_EPILOGUE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef LAYERPROF_EPILOGUE_INL
#undef LAYERPROF_EPILOGUE_INL
#else
#define LAYERPROF_EPILOGUE_INL
#endif

#include "layers/simd/multiply.hpp"
#include "layers/simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace layerprof::HWY_NAMESPACE {

// `count` rows of sums, `stride` elements apart, for the result's rows at `offsets`.
template <class T>
struct sums_t {
  const T* data;
  size_t stride, count;
  const size_t* offsets;
};

// The vectorized sgd_t::update. It is linear in the gradient, which may therefore arrive in several
// terms: the first term applies the decay and the momentum, and the last updates the weights.
template <class T>
struct sgd_step_t {
  T rate, decay, momentum;
  bool has_velocity, updates_weights;

  explicit sgd_step_t(const sgd_t& sgd, bool is_first = true, bool is_last = true)
      : rate(static_cast<T>(sgd.learning_rate)),
        decay(is_first ? static_cast<T>(sgd.weight_decay) : 0),
        momentum(is_first ? static_cast<T>(sgd.momentum) : 1),
        has_velocity(sgd.has_velocity()),
        updates_weights(is_last || !has_velocity) {}

  template <class D>
  HWY_INLINE void apply(D d, hn::Vec<D> gradient, T* weights, T* velocity) const {
    const auto weight = hn::LoadU(d, weights);
    auto step = hn::MulAdd(hn::Set(d, decay), weight, gradient);
    if (has_velocity) {
      step = hn::MulAdd(hn::Set(d, momentum), hn::LoadU(d, velocity), step);
      hn::StoreU(step, d, velocity);
    }
    if (updates_weights) hn::StoreU(hn::NegMulAdd(hn::Set(d, rate), step, weight), d, weights);
  }
};

template <class T>
HWY_INLINE void update_weights(sums_t<T> sums, const result_t<T>& result, range_t columns) {
  const sgd_step_t<T> sgd_step(result.sgd, result.is_first, result.is_last);
  T* const all_weights = result.c.data + columns.begin;
  T* const all_velocity = result.velocity + columns.begin;
  for (size_t r = 0; r < sums.count; ++r) {
    const T* gradient = sums.data + r * sums.stride;
    T* weights = all_weights + sums.offsets[r];
    T* velocity = all_velocity + sums.offsets[r];
    for_each_vector<T>(columns.size(), [&](auto d, size_t j) HWY_ATTR {
      sgd_step.apply(d, hn::LoadU(d, gradient + j), weights + j, velocity + j);
    });
  }
}

// Requires `columns` to be contiguous in c.
template <class T>
HWY_INLINE void store_or_add(sums_t<T> sums, const result_t<T>& result, range_t columns) {
  const bool adds = result.action == result_t<T>::action_t::add;
  T* const c = result.c.data + result.c.columns.offset(columns.begin);
  const T* const bias = result.bias;
  for_each_vector<T>(columns.size(), [&](auto d, size_t j) HWY_ATTR {
    const auto start = bias != nullptr ? hn::LoadU(d, bias + columns.begin + j) : hn::Zero(d);
    for (size_t r = 0; r < sums.count; ++r) {
      T* to = c + sums.offsets[r] + j;
      const auto sum = hn::LoadU(d, sums.data + r * sums.stride + j);
      hn::StoreU(hn::Add(sum, adds ? hn::LoadU(d, to) : start), d, to);
    }
  });
}

template <class T>
void apply_epilogue_rows(sums_t<T> sums, const result_t<T>& result, range_t columns) {
  if (result.action == result_t<T>::action_t::update) return update_weights(sums, result, columns);
  size_t adjacent = result.c.columns.adjacent(columns.begin);
  for (size_t j = columns.begin; j < columns.end; adjacent = result.c.columns.run) {
    const range_t run = columns.tile(j, adjacent);
    store_or_add(sums, result, run);
    sums.data += run.size();
    j = run.end;
  }
}

template <class T>
void apply_epilogue(const matrix_t<T>& sums, const result_t<T>& result) {
  for (size_t r = 0; r < sums.rows.count; ++r) {
    const size_t offset = result.c.rows.offset(r);
    apply_epilogue_rows<T>({sums.at(r, 0), 0, 1, &offset}, result, all(sums.columns.count));
  }
}

}  // namespace layerprof::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
