// The product of a dense matrix with a table of padded factors.
#pragma once

#include <cstdint>

#include "matrix.hpp"

namespace dpfm {

struct SparseRow {
  const std::int32_t* columns;
  const float* values;
  std::int64_t size;
};

// out = `left` times `table`, with the same bits on any number of threads.
void multiply_dense(Matrix<const float> left, Matrix<const float> table, Matrix<float> out,
                    int threads);

}  // namespace dpfm
