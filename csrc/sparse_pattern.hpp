// Products and passes over the entries of a sparse matrix, for the survey and the start of a fit.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "matrix.hpp"

namespace dpfm {

// Some entries of a matrix.
struct Entries {
  const std::int32_t* rows;
  const std::int32_t* columns;
  const float* values;
  std::int64_t size;
};

// What a pass of expected counts reads and writes. All tables have `width` topics, padded alike.
struct Pass {
  int width;
  Matrix<const float> row_weights, column_weights;  // counts so far, with their priors
  std::span<const std::uint8_t> blocks;             // of each column
  Matrix<const float> inverse_totals;               // 1 / the column weights' sum in each block
  float least_row_weight, least_column_weight;      // that leaving a token out may leave
  Matrix<float> by_row, by_column;                  // the new counts
};

// Where the entries of a matrix are. The caller holds their values, in the order of `rows()`.
//
// The rows and the columns are each cut into bands, and the entries are stored tile by tile. Tiles
// on one diagonal share no row and no column, so threads can add to one table of each. The tiles
// depend on the matrix alone, so every sum is taken in the same order on any number of threads.
class SparsePattern {
 public:
  // From compressed sparse rows. `sources` gets the place that each entry had there.
  SparsePattern(std::span<const std::int64_t> offsets, std::span<const std::int32_t> columns,
                std::int64_t n_columns, std::span<std::int64_t> sources);

  const std::vector<std::int32_t>& rows() const { return rows_; }
  const std::vector<std::int32_t>& columns() const { return columns_; }

  // out = the matrix, or its transpose, times `table`.
  void multiply(std::span<const float> values, bool transposed, Matrix<const float> table,
                Matrix<float> out, int threads) const;

  // out[entry] = its row of `left` . its column's row of `right`.
  void rates(Matrix<const float> left, Matrix<const float> right, std::span<float> out,
             int threads) const;

  // Divides each value among the topics; kernel/expected_counts.hpp has the formula. Returns the
  // sum of value * log(rate).
  double divide(std::span<const float> values, const Pass& pass, int threads) const;

 private:
  template <class Body>
  void for_tiles(int threads, Body body) const;
  Entries entries(std::int64_t tile, const float* values) const;

  std::int64_t n_rows_, n_columns_, n_bands_;
  std::vector<std::int64_t> tile_offsets_;
  std::vector<std::int32_t> rows_, columns_;
};

// The step between two passes. With now = max(counts + shift, least), and one of `shifts` for each
// row, `weights` becomes `now` pushed on in the way that it has moved from `before`, and `before`
// becomes `now`.
void push_counts(Matrix<const float> counts, std::span<const float> shifts, float least,
                 float momentum, int width, Matrix<float> before, Matrix<float> weights,
                 int threads);

}  // namespace dpfm
