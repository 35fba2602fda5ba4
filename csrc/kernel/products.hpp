// Products of one sparse row with a table. Unlike BLAS, a result does not depend on its batch.

inline void add_products(const float* weights, Matrix<const float> loadings,
                         const std::int32_t* columns, std::int64_t size, double* out) {
  for (std::int64_t index = 0; index < size; ++index)
    out[index] += dot(loadings[columns ? columns[index] : index], weights, loadings.columns);
}

// kLanes entries from `first` on. Past the row's end it has the last entry again.
struct EntryGroup {
  [[gnu::always_inline]] EntryGroup(Matrix<const float> table, const std::int32_t* columns,
                                    std::int64_t first, std::int64_t size) {
    const int n_real = static_cast<int>(std::min<std::int64_t>(size - first, kLanes));
    real = lane_numbers() < n_real;
    for (int lane = 0; lane < kLanes; ++lane)
      rows[lane] = table[columns[first + std::min(lane, n_real - 1)]];
  }

  // Each entry's row of the table, times the weights.
  [[gnu::always_inline]] Floats rates(const float* weights, int width) const {
    Floats parts[kLanes];
    for (int lane = 0; lane < kLanes; ++lane) parts[lane] = load(rows[lane]) * load(weights);
    for (int at = kLanes; at < width; at += kLanes)
      for (int lane = 0; lane < kLanes; ++lane)
        parts[lane] += load(rows[lane] + at) * load(weights + at);
    return larger(sum_each(parts), broadcast(1e-18f));
  }

  // Adds each entry's row of the table to `sums`, times its multiplier.
  [[gnu::always_inline]] void add(Floats multipliers, float* sums, int width) const {
    multipliers = real ? multipliers : Floats{};
    for (int at = 0; at < width; at += kLanes) {
      Floats even = load(sums + at), odd{};
      for (int lane = 0; lane < kLanes; lane += 2) {
        even += load(rows[lane] + at) * multipliers[lane];
        odd += load(rows[lane + 1] + at) * multipliers[lane + 1];
      }
      store(sums + at, even + odd);
    }
  }

  const float* rows[kLanes];
  Ints real;
};

[[gnu::always_inline]] inline Floats load_values(const SparseRow& row, std::int64_t first) {
  if (first + kLanes <= row.size) return load(row.values + first);
  Floats values{};
  std::memcpy(&values, row.values + first, (row.size - first) * sizeof(float));
  return values;
}

inline void multiply_row(SparseRow row, Matrix<const float> table, float* out) {
  const auto width = static_cast<int>(table.columns);
  std::fill_n(out, width, 0);
  for (std::int64_t first = 0; first < row.size; first += kLanes)
    EntryGroup(table, row.columns, first, row.size).add(load_values(row, first), out, width);
}

// Momentum: `now` times (now / before)^power, with that ratio held between 1/2 and 2.
inline Floats pushed(Floats now, Floats before, float power) {
  const Floats ratio = now / larger(before, broadcast(1e-30f));
  return now *
         exponential(power * logarithm(smaller(larger(ratio, broadcast(0.5f)), broadcast(2))));
}

// `kWidth` is the width if it is known, so that a narrow layer's sums stay in registers.
template <int kWidth>
double expect_row_of(SparseRow row, Matrix<const float> table, int width, const float* weights,
                     float* out) {
  float narrow[std::max(kWidth, 1)] = {};
  float* sums = kWidth ? narrow : out;
  if (kWidth) width = kWidth;
  std::fill_n(out, table.columns, 0);
  Floats logs{};
  for (std::int64_t first = 0; first < row.size; first += kLanes) {
    const EntryGroup group(table, row.columns, first, row.size);
    const Floats rates = group.rates(weights, width), values = load_values(row, first);
    group.add(values / rates, sums, width);
    logs += values * logarithm(rates);
  }
  for (int at = 0; at < width; at += kLanes) store(out + at, load(sums + at) * load(weights + at));
  return sum_lanes(logs);
}

inline double expect_row(SparseRow row, Matrix<const float> table, int width, const float* weights,
                         float* out) {
  if (width <= 8) return expect_row_of<8>(row, table, width, weights, out);
  if (width <= 16) return expect_row_of<16>(row, table, width, weights, out);
  return expect_row_of<0>(row, table, width, weights, out);
}

inline void push_row(const float* counts, float* before, int width, float prior, float momentum,
                     float* weights) {
  for (int at = 0; at < width; at += kLanes) {
    const Floats now =
                     larger(load(counts + at) + prior, broadcast(std::min(std::abs(prior), 0.01f))),
                 old = load(before + at);
    store(weights + at, at + lane_numbers() < width ? pushed(now, old, momentum) : Floats{});
    store(before + at, now);
  }
}
