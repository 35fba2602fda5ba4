// Poisson rates of chosen columns. Unlike BLAS, a row's result does not depend on its batch.

inline void add_products(const float* weights, Matrix<const float> loadings,
                         const std::int32_t* columns, std::int64_t size, double* out) {
  for (std::int64_t index = 0; index < size; ++index)
    out[index] += dot(loadings[columns ? columns[index] : index], weights, loadings.columns);
}
