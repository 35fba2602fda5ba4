// Building Psi, a table of inputs x padded factors whose columns each sum to 1.
#pragma once

#include <cstdint>
#include <span>

#include "matrix.hpp"

namespace dpfm {

// Column k ~ Dirichlet(prior + counts[:, k]).
void draw_loadings(Matrix<const std::int64_t> counts, double prior, std::uint64_t key,
                   Matrix<float> out, int threads);

// The sum of CRT(count, prior) over all cells. Overwrites `totals` with each factor's count.
std::int64_t sum_tables(Matrix<const std::int64_t> counts, double prior, std::uint64_t key,
                        std::span<std::int64_t> totals, int threads);

// SVI's step: average = keep * average + gain * counts, and `out` the mean of the Dirichlet with
// that average for its counts, each less up to one token. A token of a Gibbs sampler does not see
// itself either, and that is how a sparse prior keeps topics from taking in a part of each other.
void blend_loadings(Matrix<float> average, Matrix<const std::int64_t> counts, double keep,
                    double gain, double prior, Matrix<float> out, int threads);

// Counts stored by input, in compressed sparse rows, with each factor's total.
struct SparseCounts {
  std::span<const std::int64_t> offsets;
  std::span<const std::uint16_t> units;
  std::span<const float> values;
  std::span<const double> totals;
};

// The rows `inputs` of the mean of that Dirichlet.
void expand_loadings(const SparseCounts& counts, double prior, std::span<const std::int32_t> inputs,
                     Matrix<float> out, int threads);

// out[n][m] += rates[n] . loadings[m].
void add_dense_rates(Matrix<const float> rates, Matrix<const float> loadings, Matrix<double> out,
                     int threads);

// The same, only at the entries of a sparse pattern.
void add_sparse_rates(Matrix<const float> rates, Matrix<const float> loadings,
                      std::span<const std::int64_t> offsets, std::span<const std::int32_t> columns,
                      std::span<double> out, int threads);

}  // namespace dpfm
