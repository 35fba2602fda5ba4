// Products of a sparse matrix with tables of padded factors, for the survey and the start of a fit.
#pragma once

#include <cstdint>
#include <span>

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

// A copy of a matrix in compressed sparse rows, checked once.
class SparseMatrix {
 public:
  SparseMatrix(std::span<const std::int64_t> offsets, std::span<const std::int32_t> columns,
               std::span<const float> values, std::int64_t n_columns);

  // out = this times `table`.
  void multiply(Matrix<const float> table, Matrix<float> out, int threads) const;

  // Half a pass of EM for x[n][m] ~ Poisson(weights[n] . table[m]), over `width` factors.
  // `counts` becomes `prior` plus each row's expected count of each factor. `weights` becomes the
  // same, pushed on in the way that the counts have just moved. `logs` gets each row's sum of
  // x log(rate), under the old weights.
  void climb(Matrix<const float> table, int width, float prior, float momentum,
             Matrix<float> weights, Matrix<float> counts, std::span<double> logs,
             int threads) const;

 private:
  std::int64_t n_rows() const { return std::ssize(offsets_) - 1; }
  SparseRow row(std::int64_t at) const {
    return {columns_.data() + offsets_[at], values_.data() + offsets_[at],
            offsets_[at + 1] - offsets_[at]};
  }
  void require_tables(Matrix<const float> table, Matrix<float> out) const;
  std::int64_t rows_per_task(std::int64_t stride) const;

  std::vector<std::int64_t> offsets_;
  std::vector<std::int32_t> columns_;
  std::vector<float> values_;
  std::int64_t n_columns_;
};

}  // namespace dpfm
