// Products of sparse entries with a table. Unlike BLAS, a result does not depend on its batch.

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

// kLanes values from `first` on, with zeros past the end.
[[gnu::always_inline]] inline Floats load_values(const float* from, std::int64_t first,
                                                 std::int64_t size) {
  if (first + kLanes <= size) return load(from + first);
  Floats values{};
  std::memcpy(&values, from + first, (size - first) * sizeof(float));
  return values;
}

inline void multiply_row(SparseRow row, Matrix<const float> table, float* out) {
  const auto width = static_cast<int>(table.columns);
  std::fill_n(out, width, 0);
  for (std::int64_t first = 0; first < row.size; first += kLanes)
    EntryGroup(table, row.columns, first, row.size)
        .add(load_values(row.values, first, row.size), out, width);
}

// Adds to each entry's row of `out` its value times its column's row of `table`.
inline void multiply_entries(Entries entries, Matrix<const float> table, Matrix<float> out) {
  for (std::int64_t entry = 0; entry < entries.size; ++entry) {
    const float* from = table[entries.columns[entry]];
    const float value = entries.values[entry];
    float* to = out[entries.rows[entry]];
    for (std::int64_t line = 0; line < table.columns; line += kPadding)
      for (std::int64_t at = line; at < line + kPadding; at += kLanes)
        store(to + at, load(to + at) + value * load(from + at));
  }
}

inline void rate_entries(Entries entries, Matrix<const float> left, Matrix<const float> right,
                         float* out) {
  for (std::int64_t entry = 0; entry < entries.size; ++entry)
    out[entry] = dot(left[entries.rows[entry]], right[entries.columns[entry]], left.columns);
}
