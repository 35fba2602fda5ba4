#include "loadings.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <mutex>
#include <vector>

#include "distributions.hpp"
#include "kernels.hpp"

namespace dpfm {
namespace {

void require_table(std::int64_t inputs, std::int64_t width, double prior, Matrix<float> out) {
  require(width >= 1 && width <= kMaxWidth, "a layer has 1 to 65535 factors");
  require(out.has_shape(inputs, padded(static_cast<int>(width))), "Psi has the wrong shape");
  require(prior >= 1e-10 && prior <= 1e10, "the Dirichlet prior is out of range");
}

// In halves, because baseline x86-64 has no vector conversion from 64 bits.
float as_float(std::int64_t count) {
  return static_cast<std::int32_t>(count >> 24) * 0x1p24f +
         static_cast<std::int32_t>(count & 0xffffff);
}

// Inputs per task. It follows from the shape alone, as the streams and the sums' order do from it.
std::int64_t block_size(Matrix<float> table) {
  return std::max<std::int64_t>({4096 / table.columns, table.rows / 256, 16});
}

// Calls `fill(begin, end)` on blocks of `table`, and returns the sums of its columns.
std::vector<double> fill_table(Matrix<float> table, int width, int threads,
                               const std::function<void(std::int64_t, std::int64_t)>& fill) {
  const std::int64_t block = block_size(table), blocks = (table.rows + block - 1) / block;
  std::vector<std::vector<double>> parts(blocks);
  for_blocks(table.rows, block, threads, [&](std::int64_t begin, std::int64_t end) {
    fill(begin, end);
    std::vector<double> part(width);
    for (auto input = begin; input < end; ++input)
      for (int unit = 0; unit < width; ++unit) part[unit] += table[input][unit];
    parts[begin / block] = std::move(part);
  });
  std::vector<double> totals(width);
  for (const auto& part : parts)
    for (int unit = 0; unit < width; ++unit) totals[unit] += part[unit];
  return totals;
}

void normalise(Matrix<float> table, const std::vector<double>& totals, int threads) {
  std::vector<float> scale;
  for (const double total : totals) scale.push_back(static_cast<float>(1 / total));
  for_blocks(table.rows, 4 * block_size(table), threads, [&](std::int64_t begin, std::int64_t end) {
    for (auto input = begin; input < end; ++input) {
      float* row = table[input];
      for (std::size_t unit = 0; unit < scale.size(); ++unit)
        row[unit] = std::max(std::max(row[unit], 1e-24f) * scale[unit], kLoadingFloor);
      std::fill(row + scale.size(), row + table.columns, 0.0f);
    }
  });
}

// Draws a column whose gammas all came near underflow again, in logarithms. This is exact, since
// the direction of a gamma vector is independent of its sum. Returns the new sum.
double redraw_in_logs(Matrix<const std::int64_t> counts, double prior, int unit, Stream stream,
                      Matrix<float> out) {
  std::vector<double> logs(counts.rows);
  for (std::int64_t input = 0; input < counts.rows; ++input)
    logs[input] = draw_log_gamma(stream, prior + std::max<std::int64_t>(counts[input][unit], 0));
  const double largest = *std::max_element(logs.begin(), logs.end());
  double total = 0;
  for (std::int64_t input = 0; input < counts.rows; ++input)
    total += out[input][unit] = static_cast<float>(std::exp(logs[input] - largest));
  return total;
}

void require_product(Matrix<const float> rates, Matrix<const float> loadings) {
  require(rates.columns == loadings.columns && rates.columns % kPadding == 0,
          "the rates and Psi differ in width");
}

}  // namespace

void draw_loadings(Matrix<const std::int64_t> counts, double prior, std::uint64_t key,
                   Matrix<float> out, int threads) {
  require_table(counts.rows, counts.columns, prior, out);
  require(counts.rows > 0, "Psi needs an input");
  const int width = static_cast<int>(counts.columns);
  const Kernels& chosen = kernels();
  auto totals = fill_table(out, width, threads, [&](std::int64_t begin, std::int64_t end) {
    Stream stream(key, begin);
    chosen.draw_gamma_table({counts[begin], end - begin, width}, static_cast<float>(prior), stream,
                            {out[begin], end - begin, out.columns});
  });
  for (int unit = 0; unit < width; ++unit)
    if (totals[unit] < 1e-9)
      totals[unit] = redraw_in_logs(counts, prior, unit, Stream(~key, unit), out);
  normalise(out, totals, threads);
}

std::int64_t sum_tables(Matrix<const std::int64_t> counts, double prior, std::uint64_t key,
                        std::span<std::int64_t> totals, int threads) {
  require(std::ssize(totals) == counts.columns && counts.columns > 0, "each factor needs a total");
  require(prior >= 1e-10 && prior <= 1e10, "the Dirichlet prior is out of range");
  std::fill(totals.begin(), totals.end(), 0);
  std::int64_t tables = 0;
  std::mutex lock;
  for_blocks(counts.rows, 1 + (1 << 13) / counts.columns, threads,
             [&](std::int64_t begin, std::int64_t end) {
               Stream stream(key, begin);
               std::vector<std::int64_t> own_totals(counts.columns), shared_cells(counts.columns);
               std::int64_t own_tables = 0;
               for (auto input = begin; input < end; ++input) {
                 int n_shared = 0;
                 for (std::int64_t unit = 0; unit < counts.columns; ++unit) {
                   const auto count = std::clamp<std::int64_t>(counts[input][unit], 0, kMaxTotal);
                   own_totals[unit] += count;
                   own_tables += count == 1;
                   shared_cells[n_shared] = count;
                   n_shared += count > 1;
                 }
                 for (int cell = 0; cell < n_shared; ++cell)
                   own_tables += draw_tables(stream, shared_cells[cell], prior);
               }
               const std::scoped_lock guard(lock);
               tables += own_tables;
               for (std::int64_t unit = 0; unit < counts.columns; ++unit)
                 totals[unit] += own_totals[unit];
             });
  return tables;
}

void blend_loadings(Matrix<float> average, Matrix<const std::int64_t> counts, double keep,
                    double gain, double prior, Matrix<float> out, int threads) {
  require_table(counts.rows, counts.columns, prior, out);
  require(average.has_shape(counts.rows, counts.columns), "the average has the wrong shape");
  require(keep >= 0 && keep <= 1 && gain >= 0 && gain <= 1e20, "the step is out of range");
  constexpr float kMostDiscounted = 0.1f;  // of a count, or an empty cell could never fill
  const int width = static_cast<int>(counts.columns);
  const float old = keep, fresh = gain, smoothing = prior;
  const auto totals = fill_table(out, width, threads, [=](std::int64_t begin, std::int64_t end) {
    for (auto input = begin; input < end; ++input) {
      float *mean = average[input], *row = out[input];
      const std::int64_t* added = counts[input];
      for (int unit = 0; unit < width; ++unit) {
        mean[unit] = std::max(old * mean[unit] + fresh * as_float(added[unit]), 1e-20f);
        row[unit] = smoothing + mean[unit] - std::min(1.0f, kMostDiscounted * mean[unit]);
      }
    }
  });
  normalise(out, totals, threads);
}

void expand_loadings(const SparseCounts& counts, double prior, std::span<const std::int32_t> inputs,
                     Matrix<float> out, int threads) {
  const std::int64_t width = std::ssize(counts.totals), n_inputs = std::ssize(counts.offsets) - 1;
  require_table(std::ssize(inputs), width, prior, out);
  require_indices(inputs, n_inputs);
  require(counts.units.size() == counts.values.size(), "the counts' arrays differ in length");
  std::vector<float> scale(width), empty(out.columns);
  for (std::int64_t unit = 0; unit < width; ++unit) {
    scale[unit] = static_cast<float>(1 / (counts.totals[unit] + prior * n_inputs));
    empty[unit] = std::max(static_cast<float>(prior) * scale[unit], kLoadingFloor);
  }
  for_blocks(out.rows, 8 * block_size(out), threads, [&](std::int64_t begin, std::int64_t end) {
    for (auto index = begin; index < end; ++index) {
      std::copy(empty.begin(), empty.end(), out[index]);
      const auto first = counts.offsets[inputs[index]], last = counts.offsets[inputs[index] + 1];
      require(first >= 0 && last <= std::ssize(counts.units), "an offset is out of range");
      for (auto entry = first; entry < last; ++entry) {
        const int unit = counts.units[entry];
        require(unit < width, "an index is out of range");
        out[index][unit] += counts.values[entry] * scale[unit];
      }
    }
  });
}

void add_dense_rates(Matrix<const float> rates, Matrix<const float> loadings, Matrix<double> out,
                     int threads) {
  require_product(rates, loadings);
  require(out.has_shape(rates.rows, loadings.rows), "the result has the wrong shape");
  constexpr std::int64_t kTile = 48;  // of Psi's rows, which then stay in cache
  const Kernels& chosen = kernels();
  for_blocks(rates.rows, 32, threads, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t first = 0; first < loadings.rows; first += kTile) {
      const std::int64_t size = std::min(kTile, loadings.rows - first);
      for (auto row = begin; row < end; ++row)
        chosen.add_products(rates[row], {loadings[first], size, loadings.columns}, nullptr, size,
                            out[row] + first);
    }
  });
}

void add_sparse_rates(Matrix<const float> rates, Matrix<const float> loadings,
                      std::span<const std::int64_t> offsets, std::span<const std::int32_t> columns,
                      std::span<double> out, int threads) {
  require_product(rates, loadings);
  require_offsets(offsets, columns.size());
  require_indices(columns, loadings.rows);
  require(std::ssize(offsets) == rates.rows + 1 && out.size() == columns.size(),
          "the result has the wrong shape");
  const Kernels& chosen = kernels();
  for_blocks(rates.rows, 64, threads, [&](std::int64_t begin, std::int64_t end) {
    for (auto row = begin; row < end; ++row)
      chosen.add_products(rates[row], loadings, columns.data() + offsets[row],
                          offsets[row + 1] - offsets[row], out.data() + offsets[row]);
  });
}

}  // namespace dpfm
