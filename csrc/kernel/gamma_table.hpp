// The gamma draws behind Psi. Most cells hold no count, and so share one small shape.

// Lists the units with a count, and returns their number. It may write kLanes elements past them.
inline int list_held(const std::int64_t* counts, int width, int* held) {
  int size = 0, at = 0;
  for (; at + kLanes <= width; at += kLanes)
    size += store_chosen(held + size, at + lane_numbers(), positive_bits(counts + at));
  for (; at < width; ++at) {
    held[size] = at;
    size += counts[at] > 0;
  }
  return size;
}

inline void draw_gamma_table(Matrix<const std::int64_t> counts, float prior, Stream& stream,
                             Matrix<float> out) {
  const int width = static_cast<int>(counts.columns);
  Streams streams(stream);
  SmallGammas empty_cells(streams.vector, prior, width);
  std::vector<int> held(width + kLanes);
  std::iota(held.begin(), held.end(), 0);
  for (std::int64_t input = 0; input < counts.rows; ++input) {
    const std::int64_t* row = counts[input];
    if (prior <= 1) std::copy_n(empty_cells.take(width), width, out[input]);
    const int n_large = prior <= 1 ? list_held(row, width, held.data()) : width;
    for (const int unit : std::span(held.data(), n_large)) {
      const double shape = static_cast<double>(prior) + std::max<std::int64_t>(row[unit], 0);
      out[input][unit] = static_cast<float>(draw_large_gamma(streams.scalar, shape));
    }
  }
}
