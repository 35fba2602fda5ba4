// A pass of expected counts. With a row's weights a, a column's weights b and their totals N over
// the columns of its block, an entry x is divided among the topics twice:
//     first   q_k in proportion to a_k b_k / N_k, summing to min(x, 1)
//     second  x_k in proportion to (a_k - q_k) (b_k - q_k) / N_k, summing to x
// The first says what one of its tokens has added to the weights, and the second leaves that out.
// This is near to CVB0 (Asuncion et al. 2009), stores nothing for an entry, and becomes EM as the
// counts grow.

// Entries are taken kLanes at a time, so that their sums over the topics share the work across the
// lanes. `kWidth` is the width if it is known, so that a narrow layer's loops are unrolled.
template <int kWidth>
double divide_entries_of(Entries entries, const Pass& pass) {
  const int width = kWidth ? kWidth : pass.width, stride = padded(width);
  const Buffer scratch(kLanes * stride);
  float* const shares = scratch;
  const Floats least_row = broadcast(pass.least_row_weight);
  const Floats least_column = broadcast(pass.least_column_weight);
  const float *const row_weights = pass.row_weights.data, *const column_weights =
                                                              pass.column_weights.data;
  float *const by_row = pass.by_row.data, *const by_column = pass.by_column.data;
  double logs = 0;
  for (std::int64_t first = 0; first < entries.size; first += kLanes) {
    const int n_real = static_cast<int>(std::min<std::int64_t>(entries.size - first, kLanes));
    const Floats values = load_values(entries.values, first, entries.size);
    std::int64_t row[kLanes], column[kLanes];  // where their weights begin
    const float* inverse[kLanes];
    Floats sums[kLanes];

    for (int lane = 0; lane < kLanes; ++lane) {
      const std::int64_t entry = first + std::min(lane, n_real - 1);
      row[lane] = std::int64_t{entries.rows[entry]} * stride;
      column[lane] = std::int64_t{entries.columns[entry]} * stride;
      inverse[lane] = pass.inverse_totals.data + pass.blocks[entries.columns[entry]] * stride;
      Floats total{};
      for (int at = 0; at < width; at += kLanes)
        total += load(row_weights + row[lane] + at) * load(column_weights + column[lane] + at) *
                 load(inverse[lane] + at);
      sums[lane] = total;
    }
    const Floats left_out =
        smaller(values, broadcast(1)) / larger(sum_each(sums), broadcast(1e-20f));

    for (int lane = 0; lane < kLanes; ++lane) {
      const float scale = left_out[lane];
      Floats total{};
      for (int at = 0; at < width; at += kLanes) {
        const Floats a = load(row_weights + row[lane] + at);
        const Floats b = load(column_weights + column[lane] + at);
        const Floats inverse_total = load(inverse[lane] + at);
        const Floats q = (a * scale) * (b * inverse_total);
        const Floats share =
            larger(a - q, least_row) * (larger(b - q, least_column) * inverse_total);
        store(shares + lane * stride + at, share);
        total += share;
      }
      sums[lane] = total;
    }
    const Floats rates = larger(sum_each(sums), broadcast(1e-20f));
    const Floats scales = values / rates;
    logs += sum_lanes(values * logarithm(rates));

    for (int lane = 0; lane < n_real; ++lane) {
      const float scale = scales[lane];
      for (int at = 0; at < width; at += kLanes) {
        const Floats part = load(shares + lane * stride + at) * scale;
        store(by_row + row[lane] + at, load(by_row + row[lane] + at) + part);
        store(by_column + column[lane] + at, load(by_column + column[lane] + at) + part);
      }
    }
  }
  return logs;
}

inline double divide_entries(Entries entries, const Pass& pass) {
  if (pass.width <= 8) return divide_entries_of<8>(entries, pass);
  if (pass.width <= 16) return divide_entries_of<16>(entries, pass);
  return divide_entries_of<0>(entries, pass);
}

// Momentum: `now` times (now / before)^power, with that ratio held between 1/2 and 2.
inline Floats pushed(Floats now, Floats before, float power) {
  const Floats ratio = now / larger(before, broadcast(1e-30f));
  return now *
         exponential(power * logarithm(smaller(larger(ratio, broadcast(0.5f)), broadcast(2))));
}

inline void push_row(const float* counts, float shift, float least, float momentum, int width,
                     float* before, float* weights) {
  for (int at = 0; at < width; at += kLanes) {
    const Floats now = larger(load(counts + at) + shift, broadcast(least));
    const Floats ahead = momentum > 0 ? pushed(now, load(before + at), momentum) : now;
    store(weights + at, at + lane_numbers() < width ? ahead : Floats{});
    store(before + at, now);
  }
}
