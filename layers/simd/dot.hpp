#pragma once

#include "layers/simd/matrix.hpp"

namespace layerprof {

// c = a x b^T on the calling thread: the dot product of every row of a with every row of b. All
// three need dense columns, and the rows of a and b must be at least one cache line long. It
// vectorizes along the rows, for an a with so few rows that multiply() would leave most lanes idle.
template <class T>
void dot_rows(const matrix_t<T>& a, const matrix_t<T>& b, const matrix_t<T>& c);

}  // namespace layerprof
