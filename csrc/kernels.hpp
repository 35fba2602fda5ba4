// The vector kernels, compiled once for each instruction set and chosen at run time.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "products.hpp"
#include "random.hpp"
#include "sparse_pattern.hpp"
#include "sweep.hpp"
#include "threads.hpp"

namespace dpfm {

struct Kernels {
  const char* name;

  // One thread's part of a sweep.
  void (*advance_rows)(const SweepJob& job, TaskQueue& queue);

  // out[m][k] ~ Gamma(prior + counts[m][k], 1).
  void (*draw_gamma_table)(Matrix<const std::int64_t> counts, float prior, Stream& stream,
                           Matrix<float> out);

  // out[i] += weights . loadings[columns[i]]; null `columns` stands for 0 .. size - 1.
  void (*add_products)(const float* weights, Matrix<const float> loadings,
                       const std::int32_t* columns, std::int64_t size, double* out);

  // One row of multiply_dense.
  void (*multiply_row)(SparseRow row, Matrix<const float> table, float* out);

  // One tile of each of SparsePattern's methods, and one row of push_counts.
  void (*multiply_entries)(Entries entries, Matrix<const float> table, Matrix<float> out);
  void (*rate_entries)(Entries entries, Matrix<const float> left, Matrix<const float> right,
                       float* out);
  double (*divide_entries)(Entries entries, const Pass& pass);
  void (*push_row)(const float* counts, float shift, float least, float momentum, int width,
                   float* before, float* weights);
};

const Kernels& kernels();

// What this build and this processor both support, slowest first.
std::vector<std::string> instruction_sets();
void use_instruction_set(const std::string& name);

}  // namespace dpfm
