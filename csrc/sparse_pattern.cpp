#include "sparse_pattern.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "kernels.hpp"
#include "threads.hpp"

namespace dpfm {
namespace {

constexpr std::int64_t kSmallestTile = 4096;  // entries; a smaller one is not worth a task
constexpr std::uint64_t kMostBands = 32;

std::int64_t count_bands(std::int64_t n_entries) {
  const auto most = static_cast<std::uint64_t>(std::sqrt(n_entries / kSmallestTile));
  return std::bit_floor(std::clamp<std::uint64_t>(most, 1, kMostBands));
}

// The band of each row or column, such that all bands have about as many entries.
std::vector<int> assign_bands(std::span<const std::int64_t> offsets, std::int64_t n_bands) {
  std::vector<int> bands(offsets.size() - 1);
  for (std::size_t at = 0; at < bands.size(); ++at)
    bands[at] = static_cast<int>(offsets[at] * n_bands / (offsets.back() + 1));
  return bands;
}

template <class T>
void require_table(Matrix<T> table, std::int64_t n_rows, std::int64_t stride) {
  require(stride > 0 && stride % kPadding == 0 && stride <= padded(kMaxWidth) &&
              table.has_shape(n_rows, stride),
          "the tables have the wrong shape");
}

std::int64_t rows_per_task(Matrix<const float> table) { return 1 + (1 << 16) / table.columns; }

void clear(Matrix<float> table, int threads) {
  for_blocks(table.size(), 1 << 18, threads,
             [&](auto begin, auto end) { std::fill(table.data + begin, table.data + end, 0); });
}

}  // namespace

SparsePattern::SparsePattern(std::span<const std::int64_t> offsets,
                             std::span<const std::int32_t> columns, std::int64_t n_columns,
                             std::span<std::int64_t> sources)
    : n_rows_(std::ssize(offsets) - 1),
      n_columns_(n_columns),
      n_bands_(count_bands(std::ssize(columns))),
      tile_offsets_(n_bands_ * n_bands_ + 1),
      rows_(columns.size()),
      columns_(columns.size()) {
  require_offsets(offsets, columns.size());
  require(n_rows_ < (1LL << 31) && n_columns >= 0 && n_columns < (1LL << 31),
          "the matrix has too many rows or columns");
  require_indices(columns, n_columns);
  require(sources.size() == columns.size(), "the rows' arrays differ in length");

  std::vector<std::int64_t> column_offsets(n_columns + 1);
  for (const std::int32_t column : columns) ++column_offsets[column + 1];
  std::partial_sum(column_offsets.begin(), column_offsets.end(), column_offsets.begin());
  const auto row_bands = assign_bands(offsets, n_bands_);
  const auto column_bands = assign_bands(column_offsets, n_bands_);
  const auto tile_of = [&](std::int64_t row, std::int64_t entry) {
    return row_bands[row] * n_bands_ + column_bands[columns[entry]];
  };

  for (std::int64_t row = 0; row < n_rows_; ++row)
    for (auto entry = offsets[row]; entry < offsets[row + 1]; ++entry)
      ++tile_offsets_[tile_of(row, entry) + 1];
  std::partial_sum(tile_offsets_.begin(), tile_offsets_.end(), tile_offsets_.begin());
  std::vector<std::int64_t> next = tile_offsets_;
  for (std::int64_t row = 0; row < n_rows_; ++row)
    for (auto entry = offsets[row]; entry < offsets[row + 1]; ++entry) {
      const std::int64_t place = next[tile_of(row, entry)]++;
      rows_[place] = static_cast<std::int32_t>(row);
      columns_[place] = columns[entry];
      sources[place] = entry;
    }
}

template <class Body>
void SparsePattern::for_tiles(int threads, Body body) const {
  for (std::int64_t diagonal = 0; diagonal < n_bands_; ++diagonal)
    for_blocks(n_bands_, 1, threads, [&](std::int64_t band, std::int64_t) {
      body(band * n_bands_ + (band + diagonal) % n_bands_);
    });
}

Entries SparsePattern::entries(std::int64_t tile, const float* values) const {
  const std::int64_t first = tile_offsets_[tile];
  return {rows_.data() + first, columns_.data() + first, values + first,
          tile_offsets_[tile + 1] - first};
}

void SparsePattern::multiply(std::span<const float> values, bool transposed,
                             Matrix<const float> table, Matrix<float> out, int threads) const {
  require(values.size() == rows_.size(), "each entry needs a value");
  require_table(table, transposed ? n_rows_ : n_columns_, table.columns);
  require_table(out, transposed ? n_columns_ : n_rows_, table.columns);
  clear(out, threads);
  const Kernels& chosen = kernels();
  // One task takes all tiles of a band of `out`, which so stays in its cache.
  for_blocks(n_bands_, 1, threads, [&](std::int64_t band, std::int64_t) {
    for (std::int64_t other = 0; other < n_bands_; ++other) {
      Entries tile =
          entries(transposed ? other * n_bands_ + band : band * n_bands_ + other, values.data());
      if (transposed) std::swap(tile.rows, tile.columns);
      chosen.multiply_entries(tile, table, out);
    }
  });
}

void SparsePattern::rates(Matrix<const float> left, Matrix<const float> right, std::span<float> out,
                          int threads) const {
  require(out.size() == rows_.size(), "each entry needs a value");
  require_table(left, n_rows_, left.columns);
  require_table(right, n_columns_, left.columns);
  const Kernels& chosen = kernels();
  for_blocks(n_bands_ * n_bands_, 1, threads, [&](std::int64_t tile, std::int64_t) {
    chosen.rate_entries(entries(tile, out.data()), left, right, out.data() + tile_offsets_[tile]);
  });
}

double SparsePattern::divide(std::span<const float> values, const Pass& pass, int threads) const {
  require(values.size() == rows_.size(), "each entry needs a value");
  require(pass.width >= 1 && pass.width <= kMaxWidth, "a layer has 1 to 65535 factors");
  const int stride = padded(pass.width);
  require_table(pass.row_weights, n_rows_, stride);
  require_table(pass.by_row, n_rows_, stride);
  require_table(pass.column_weights, n_columns_, stride);
  require_table(pass.by_column, n_columns_, stride);
  require_table(pass.inverse_totals, pass.inverse_totals.rows, stride);
  require(std::ssize(pass.blocks) == n_columns_, "each column needs a block");
  require_indices(pass.blocks, pass.inverse_totals.rows);
  clear(pass.by_row, threads);
  clear(pass.by_column, threads);
  const Kernels& chosen = kernels();
  std::vector<double> logs(n_bands_ * n_bands_);
  for_tiles(threads, [&](std::int64_t tile) {
    logs[tile] = chosen.divide_entries(entries(tile, values.data()), pass);
  });
  return std::accumulate(logs.begin(), logs.end(), 0.0);
}

void push_counts(Matrix<const float> counts, std::span<const float> shifts, float least,
                 float momentum, int width, Matrix<float> before, Matrix<float> weights,
                 int threads) {
  require(width >= 1 && width <= kMaxWidth, "a layer has 1 to 65535 factors");
  require_table(counts, std::ssize(shifts), padded(width));
  require_table(before, counts.rows, counts.columns);
  require_table(weights, counts.rows, counts.columns);
  const Kernels& chosen = kernels();
  for_blocks(counts.rows, rows_per_task(counts), threads, [&](auto begin, auto end) {
    for (auto at = begin; at < end; ++at)
      chosen.push_row(counts[at], shifts[at], least, momentum, width, before[at], weights[at]);
  });
}

}  // namespace dpfm
