#include "sweep.hpp"

#include <algorithm>

#include "kernels.hpp"
#include "threads.hpp"

namespace dpfm {
namespace {

void require_match(const Globals& globals, const Rows& rows, const Plan& plan) {
  require(globals.layers.size() == rows.widths.size(), "the rows have another depth");
  for (int level = 0; level < rows.depth(); ++level)
    require(globals.layers[level].n_factors == rows.widths[level], "the rows have other widths");
  require(globals.layers[0].loadings.rows == rows.entries->n_columns(),
          "the rows have other columns");
  require(std::ssize(globals.top_rates) == padded(globals.layers.back().n_factors),
          "each top factor needs a rate");
  if (const auto& batches = rows.entries->batches; !batches.empty()) {
    const auto& [multipliers, scales] = globals.batches;
    const std::int64_t n_blocks = std::ssize(rows.entries->likelihoods);
    require(std::ssize(batches) == rows.size(), "batches need a number for each row");
    require(multipliers.columns == rows.entries->n_columns() &&
                scales.has_shape(multipliers.rows * n_blocks, padded(rows.widths[0])),
            "the batches' tables have the wrong shape");
    require_indices<std::int32_t>(batches, multipliers.rows);
    for (std::int64_t row = 0; row < rows.size(); ++row)
      require(rows.entries->offsets[row + 1] - rows.entries->offsets[row] <= multipliers.columns,
              "a row has a column twice");
  }
  require(plan.ungated >= 0 && plan.exact >= 0 && plan.recorded >= 0 &&
              plan.recorded - plan.exact <= plan.ungated,
          "the plan's sweeps do not add up");
  require(plan.ungated > 0 || (rows.started && !plan.restarts()), "new rows need an ungated sweep");
  require(plan.restarts() || rows.reach <= globals.layers[0].width, "a token has a retired factor");
}

template <class T>
void clear(Matrix<T> matrix, int threads) {
  for_blocks(matrix.size(), 1 << 15, threads, [&](std::int64_t begin, std::int64_t end) {
    std::fill(matrix.data + begin, matrix.data + end, T{});
  });
}

void run(SweepJob job, int threads) {
  if (!job.rows.started && !job.plan.restarts()) job.plan.start = Start::scattered;
  const Kernels& chosen = kernels();
  run_workers(std::ssize(job.rows.entries->tasks), threads,
              [&](TaskQueue& queue) { chosen.advance_rows(job, queue); });
  job.rows.started = true;
  job.rows.reach = job.globals.layers[0].width;
}

}  // namespace

std::int64_t collect_statistics(const Globals& globals, Rows& rows, const Plan& plan,
                                const std::vector<Matrix<std::int64_t>>& counts,
                                const std::vector<Matrix<std::int64_t>>& sums,
                                Matrix<std::int64_t> by_batch, int threads) {
  require_match(globals, rows, plan);
  require(counts.size() == rows.widths.size() && sums.size() == rows.widths.size(),
          "each layer needs its statistics");
  Statistics statistics;
  statistics.sums = sums;
  const std::int64_t n_blocks = std::ssize(rows.entries->likelihoods);
  require(by_batch.has_shape(globals.batches.multipliers.rows,
                             rows.entries->n_columns() + n_blocks * rows.widths[0]),
          "the statistics have the wrong shape");
  clear(statistics.by_batch = by_batch, threads);
  for (int level = 0; level < rows.depth(); ++level) {
    const Layer& layer = globals.layers[level];
    require(counts[level].has_shape(layer.loadings.rows, layer.n_factors) &&
                sums[level].has_shape(kSums, layer.n_factors),
            "the statistics have the wrong shape");
    clear(counts[level], threads);
    clear(sums[level], 1);
    const std::int64_t additions = level ? 10 * rows.size() : rows.entries->columns.size();
    statistics.counts.emplace_back(counts[level], std::clamp(threads, 1, 1024), additions);
  }
  run({globals, rows, plan, &statistics, nullptr}, threads);
  return statistics.log_likelihood;
}

void collect_averages(const Globals& globals, Rows& rows, const Plan& plan,
                      const RowAverages& averages, int threads) {
  require_match(globals, rows, plan);
  require(averages.layer >= 0 && averages.layer < rows.depth(), "there is no such layer");
  const auto stride = padded(globals.layers[averages.layer].n_factors);
  require(averages.rates.has_shape(rows.size(), stride) &&
              averages.presence.has_shape(rows.size(), stride) &&
              averages.totals.has_shape(rows.size(), 1),
          "the averages have the wrong shape");
  clear(averages.rates, threads);
  clear(averages.presence, threads);
  clear(averages.totals, 1);
  run({globals, rows, plan, nullptr, &averages}, threads);
}

}  // namespace dpfm
