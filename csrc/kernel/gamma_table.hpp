// The gamma draws behind Psi. Most cells hold no count, and so share one small shape.

inline void draw_gamma_table(Matrix<const std::int64_t> counts, float prior, Stream& stream,
                             Matrix<float> out) {
  const int width = static_cast<int>(counts.columns);
  Streams streams(stream);
  std::vector<float> draws(width + kLanes);
  std::vector<int> held(width);
  for (std::int64_t input = 0; input < counts.rows; ++input) {
    const std::int64_t* row = counts[input];
    if (prior <= 1) fill_small_gamma(streams.vector, prior, draws.data(), width);
    int n_held = 0;
    for (int first = 0; first < width; first += kPadding) {
      const int last = std::min(first + kPadding, width);
      std::int64_t any = prior > 1;
      if (last - first == kPadding)  // in wide or long tables, most such runs are empty
        for (int at = 0; at < kPadding; ++at) any |= row[first + at];
      for (int unit = first; unit < last && (any || last - first < kPadding); ++unit) {
        held[n_held] = unit;
        n_held += (row[unit] > 0) | (prior > 1);
      }
    }
    for (const int unit : std::span(held.data(), n_held)) {
      const double shape = static_cast<double>(prior) + std::max<std::int64_t>(row[unit], 0);
      draws[unit] = static_cast<float>(draw_large_gamma(streams.scalar, shape));
    }
    std::copy_n(draws.data(), width, out[input]);
  }
}
