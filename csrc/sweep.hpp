// The core's one operation: given the globals, advance these rows.
#pragma once

#include <cstdint>
#include <vector>

#include "globals.hpp"
#include "rows.hpp"
#include "statistics.hpp"

namespace dpfm {

// How rows begin a call. Those that have no state yet cannot continue, and so are scattered.
enum class Start {
  continued,
  scattered,  // on a few factors, by chance
  likeliest,  // at their likeliest counts of the factors
  drawn,      // near those, by as much as they are in doubt
};

// The sweeps that each row makes in one call, in this order.
struct Plan {
  std::uint64_t key = 0;
  int ungated = 0;  // not Gibbs steps: they find a valid, sensible state to start from
  int exact = 1;
  int recorded = 1;  // how many of the last sweeps enter the statistics or the averages
  Start start = Start::continued;

  bool restarts() const { return start != Start::continued; }
};

// Per-row sums over the recorded sweeps, for one layer.
struct RowAverages {
  int layer = 0;
  Matrix<float> rates;     // E[theta h]: rows x stride
  Matrix<float> presence;  // P(h = 1): rows x stride
  Matrix<double> totals;   // sum(x): rows x 1
  bool scaled = true;      // if not, rates are multiplied by c + E
};

struct SweepJob {
  const Globals& globals;
  Rows& rows;
  Plan plan;
  Statistics* statistics;
  const RowAverages* averages;
};

// Overwrites `counts`, `sums` and `by_batch`, and returns the log likelihood in fixed point.
std::int64_t collect_statistics(const Globals& globals, Rows& rows, const Plan& plan,
                                const std::vector<Matrix<std::int64_t>>& counts,
                                const std::vector<Matrix<std::int64_t>>& sums,
                                Matrix<std::int64_t> by_batch, int threads);

// Overwrites the arrays of `averages`.
void collect_averages(const Globals& globals, Rows& rows, const Plan& plan,
                      const RowAverages& averages, int threads);

}  // namespace dpfm
