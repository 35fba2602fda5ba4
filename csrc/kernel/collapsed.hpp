// The collapsed kernel: theta and h are integrated out, and tokens move one at a time.

// Draws each token's factor with weight Psi[m][k] (x[k] + shape[k]), or Psi[m][k] empty_weight[k]
// where the other tokens leave x[k] = 0. Tokens that are not `kPlaced` yet join one by one,
// and start as repeats where they can.
// This form weighs every unit, which suits the few, loosely held tokens of an upper layer.
template <bool kPlaced>
void move_tokens(LayerState& state, Stream& shared_stream) {
  Stream stream = shared_stream;  // a local copy stays in registers
  const Matrix<const float> loadings = state.loadings;
  const int width = state.layer.width, stride = state.layer.stride;
  const float *shape = state.shape, *empty_weight = state.empty_weight;
  float *weight = state.weight, *scratch = state.scratch;
  std::int64_t* count = state.count.data();

  state.set_weights();
  state.marked.clear();
  for (std::int64_t token = 0; token < state.inputs.total; ++token) {
    if (!kPlaced && state.has_repeats && state.places[token] > 0) {
      state.tokens[token] = kRepeat;
      state.likelihoods[token] = 1;
      continue;
    }
    if constexpr (kPlaced) {
      const int old = state.tokens[token];
      const auto left = --count[old];
      const float options[2] = {empty_weight[old], shape[old] + static_cast<float>(left)};
      store_element(weight, old, options[left > 0]);
    }
    const float* row = loadings[state.token_columns[token]];
    const int unit = choose_unit(row, weight, scratch, width, stride, stream.bits());
    store_element(weight, unit, shape[unit] + static_cast<float>(++count[unit]));
    state.marked.insert(unit);
    if (!kPlaced && !state.likelihoods.empty()) state.likelihoods[token] = row[unit];
    state.tokens[token] = static_cast<std::uint16_t>(unit);
  }
  state.marked.list(state.units);
  shared_stream = stream;
}
