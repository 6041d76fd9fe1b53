#pragma once

// A naive GEMM on column-major matrices, as BLAS defines it.

#include <cuda_runtime.h>

enum cublasStatus_t { CUBLAS_STATUS_SUCCESS, CUBLAS_STATUS_INVALID_VALUE };
enum cublasOperation_t { CUBLAS_OP_N };
using cublasHandle_t = int*;

static cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  *handle = new int;
  return CUBLAS_STATUS_SUCCESS;
}
static const char* cublasGetStatusString(cublasStatus_t) {
  return "an unsupported value or parameter was passed to the function";
}

template <class T>
cublasStatus_t stub_gemm(cublasHandle_t, cublasOperation_t, cublasOperation_t, int m, int n, int k,
                         const T* alpha, const T* a, int lda, const T* b, int ldb, const T* beta,
                         T* c, int ldc) {
  if (lda < m || ldb < k || ldc < m) return CUBLAS_STATUS_INVALID_VALUE;
  stub::run_on_device([&] {
    for (int column = 0; column < n; ++column) {
      for (int row = 0; row < m; ++row) {
        T sum = 0, &result = c[column * ldc + row];
        for (int inner = 0; inner < k; ++inner)
          sum += a[inner * lda + row] * b[column * ldb + inner];
        result = *alpha * sum + (*beta == 0 ? 0 : *beta * result);
      }
    }
  });
  return CUBLAS_STATUS_SUCCESS;
}
#define cublasSgemm stub_gemm<float>
#define cublasDgemm stub_gemm<double>
