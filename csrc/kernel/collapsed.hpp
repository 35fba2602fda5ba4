// The collapsed kernel: theta and h are integrated out, and tokens move one at a time.

// The logarithm of a long product, at the cost of few logarithms.
class LogProduct {
 public:
  void multiply(double factor) {
    product_ *= factor;
    if (product_ < 1e-200) {
      logarithm_ += std::log(product_);
      product_ = 1;
    }
  }
  double value() const { return logarithm_ + std::log(product_); }

 private:
  double product_ = 1, logarithm_ = 0;
};

// Draws each token's factor with weight Psi[m][k] (x[k] + shape[k]), or Psi[m][k] empty_weight[k]
// where the other tokens leave x[k] = 0. Tokens that are not `kPlaced` yet join one by one.
// Returns the sum of each token's log probability given the others.
template <bool kPlaced>
double move_tokens(LayerState& state, Stream& shared_stream) {
  Stream stream = shared_stream;  // a local copy stays in registers
  const Inputs inputs = state.inputs;
  const Matrix<const float> loadings = state.layer.loadings;
  const int width = state.layer.width, stride = state.layer.stride;
  const float *shape = state.shape, *empty_weight = state.empty_weight;
  float *weight = state.weight, *scratch = state.scratch;
  std::int64_t* count = state.count.data();
  std::uint16_t* token = state.tokens;

  state.set_weights();
  state.marked.clear();
  double mass = sum(weight, stride);
  LogProduct likelihood;
  for (std::int64_t entry = 0; entry < inputs.size; ++entry) {
    const float* row = loadings[inputs.columns[entry]];
    const float* ahead = loadings[inputs.columns[std::min(entry + 2, inputs.size - 1)]];
    for (int at = 0; at < std::min(stride, 128); at += kPadding) __builtin_prefetch(ahead + at);
    for (const auto* end = token + inputs.counts[entry]; token < end; ++token) {
      if constexpr (kPlaced) {
        const int old = *token;
        const auto left = --count[old];
        const float options[2] = {empty_weight[old], shape[old] + static_cast<float>(left)};
        mass += options[left > 0] - weight[old];
        store_element(weight, old, options[left > 0]);
      }
      const auto [unit, total] = choose_unit(row, weight, scratch, width, stride, stream.bits());
      likelihood.multiply(total / std::max<double>(mass, total));
      const float raised = shape[unit] + static_cast<float>(++count[unit]);
      mass += raised - weight[unit];
      store_element(weight, unit, raised);
      state.marked.insert(unit);
      *token = static_cast<std::uint16_t>(unit);
    }
  }
  state.marked.list(state.units);
  shared_stream = stream;
  return likelihood.value();
}
