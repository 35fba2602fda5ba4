#include "products.hpp"

#include <numeric>

#include "kernels.hpp"
#include "threads.hpp"

namespace dpfm {

void multiply_dense(Matrix<const float> left, Matrix<const float> table, Matrix<float> out,
                    int threads) {
  require(table.rows == left.columns && table.rows < (1LL << 31) && table.columns % kPadding == 0 &&
              table.columns <= padded(kMaxWidth) && out.has_shape(left.rows, table.columns),
          "the tables have the wrong shape");
  std::vector<std::int32_t> columns(table.rows);
  std::iota(columns.begin(), columns.end(), 0);
  const Kernels& chosen = kernels();
  for_blocks(left.rows, 1 + (1 << 18) / (1 + table.size()), threads, [&](auto begin, auto end) {
    for (auto at = begin; at < end; ++at)
      chosen.multiply_row({columns.data(), left[at], left.columns}, table, out[at]);
  });
}

SparseMatrix::SparseMatrix(std::span<const std::int64_t> offsets,
                           std::span<const std::int32_t> columns, std::span<const float> values,
                           std::int64_t n_columns)
    : offsets_(offsets.begin(), offsets.end()),
      columns_(columns.begin(), columns.end()),
      values_(values.begin(), values.end()),
      n_columns_(n_columns) {
  require_offsets(offsets_, columns_.size());
  require_indices<std::int32_t>(columns_, n_columns);
  require(values_.size() == columns_.size(), "the rows' arrays differ in length");
}

void SparseMatrix::require_tables(Matrix<const float> table, Matrix<float> out) const {
  require(table.rows == n_columns_ && table.columns > 0 && table.columns % kPadding == 0 &&
              table.columns <= padded(kMaxWidth) && out.has_shape(n_rows(), table.columns),
          "the tables have the wrong shape");
}

std::int64_t SparseMatrix::rows_per_task(std::int64_t stride) const {
  return 1 + (1 << 18) / stride / (1 + std::ssize(columns_) / (1 + n_rows()));
}

void SparseMatrix::multiply(Matrix<const float> table, Matrix<float> out, int threads) const {
  require_tables(table, out);
  const Kernels& chosen = kernels();
  for_blocks(n_rows(), rows_per_task(table.columns), threads, [&](auto begin, auto end) {
    for (auto at = begin; at < end; ++at) chosen.multiply_row(row(at), table, out[at]);
  });
}

void SparseMatrix::climb(Matrix<const float> table, int width, float prior, float momentum,
                         Matrix<float> weights, Matrix<float> counts, std::span<double> logs,
                         int threads) const {
  require_tables(table, weights);
  require_tables(table, counts);
  require(width >= 1 && width <= table.columns && std::ssize(logs) == n_rows(),
          "the tables have the wrong shape");
  const Kernels& chosen = kernels();
  for_blocks(n_rows(), rows_per_task(table.columns), threads, [&](auto begin, auto end) {
    const Buffer expected(table.columns);
    for (auto at = begin; at < end; ++at) {
      logs[at] = chosen.expect_row(row(at), table, width, weights[at], expected);
      chosen.push_row(expected, counts[at], width, prior, momentum, weights[at]);
    }
  });
}

}  // namespace dpfm
