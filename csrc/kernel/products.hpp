// Poisson rates of chosen columns. Unlike BLAS, a row's result does not depend on its batch.

inline void add_products(const float* weights, Matrix<const float> loadings,
                         const std::int32_t* columns, std::int64_t size, double* out) {
  for (std::int64_t index = 0; index < size; ++index) {
    const float* row = loadings[columns ? columns[index] : index];
    Floats even{}, odd{};
    for (std::int64_t at = 0; at < loadings.columns; at += 2 * kLanes) {
      even += load(row + at) * load(weights + at);
      odd += load(row + at + kLanes) * load(weights + at + kLanes);
    }
    out[index] += sum_lanes(even + odd);
  }
}
