// A row's expected weights, which vary less than draws would.

class RowAverager {
 public:
  explicit RowAverager(const Layer& layer)
      : own_(layer.stride), others_(layer.stride), lighter_(layer.stride) {}

  void add(const RowAverages& averages, std::int64_t row, LayerState& state, bool gated) {
    state.set_weights();
    if (averages.scaled && averages.layer == 0 && state.tokens) expect_weights(state);
    float *rates = averages.rates[row], *presence = averages.presence[row];
    const auto scale = static_cast<float>(averages.scaled ? 1 / (state.rate + state.exposure) : 1);
    for (int at = 0; at < state.layer.stride; at += kLanes) {
      store(rates + at, load(rates + at) + load(state.weight + at) * scale);
      if (gated) store(presence + at, load(presence + at) + load(state.open_chance + at));
    }
    for (const int unit : state.units)
      if (state.count[unit]) presence[unit] += gated ? 1 - state.open_chance[unit] : 1;
    *averages.totals[row] += static_cast<double>(state.assigned());
  }

 private:
  static constexpr int kGroup = 4;  // tokens at once

  // A unit's weight is its empty weight, plus 1 + (shape - empty) / x for each of its x tokens.
  // Each token's part is replaced by its expectation given the other tokens, so a unit gets its due
  // without waiting for a token to land on it.
  void expect_weights(LayerState& state) {
    const int stride = state.layer.stride, n_tokens = static_cast<int>(state.inputs.total);
    const float *shape = state.shape, *empty = state.empty_weight;
    const auto repeat = static_cast<float>(state.rate + state.exposure);
    float *weight = state.weight, *lighter = lighter_;  // its weight with one token less
    for (const int unit : state.units)
      lighter[unit] = state.count[unit] > 1 ? shape[unit] + (state.count[unit] - 1) : empty[unit];

    // The chances that a unit's own tokens stay; and that the others join it, over its weight.
    std::fill_n(&own_[0], stride, 0);
    std::fill_n(&others_[0], stride, 0);
    for (int first = 0; first < n_tokens; first += kGroup) {
      const float* rows[kGroup];
      int units[kGroup];
      float inverses[kGroup];
      Floats totals[kGroup] = {};
      for (int index = 0; index < kGroup; ++index) {
        const int token = std::min(first + index, n_tokens - 1);
        rows[index] = state.loadings[state.token_columns[token]];
        units[index] = state.tokens[token];
      }
      const auto without_own = [&](int index, int at) __attribute__((always_inline)) {
        return at + lane_numbers() == units[index] ? Floats{} : load(rows[index] + at);
      };
      for (int at = 0; at < stride; at += kLanes)
        for (int index = 0; index < kGroup; ++index)
          totals[index] += without_own(index, at) * load(weight + at);
      for (int index = 0; index < kGroup; ++index) {
        const int token = std::min(first + index, n_tokens - 1);
        const int unit = std::min(units[index], state.layer.width - 1);
        const float own = rows[index][unit] * (units[index] != kRepeat);
        const float repeated = state.has_repeats ? state.places[token] * repeat : 0;
        const float total = sum_lanes(totals[index]) + own * lighter[unit] + repeated;
        inverses[index] = (first + index < n_tokens) / std::max(total, 1e-35f);
        own_[unit] += own * lighter[unit] * inverses[index];
      }
      for (int at = 0; at < stride; at += kLanes) {
        Floats sum = load(others_ + at);
        for (int index = 0; index < kGroup; ++index)
          sum += without_own(index, at) * inverses[index];
        store(others_ + at, sum);
      }
    }
    for (int at = 0; at < stride; at += kLanes) {
      const Floats joining = load(others_ + at) * load(weight + at);
      store(others_ + at, joining);
      store(weight + at,
            load(empty + at) + joining * (1.0f + (load(shape + at) - load(empty + at))));
    }
    for (const int unit : state.units)
      if (const auto count = static_cast<float>(state.count[unit])) {
        const float bonus = shape[unit] - empty[unit];
        weight[unit] = empty[unit] + others_[unit] * (1 + bonus / (count + 1)) +
                       own_[unit] * (1 + bonus / count);
      }
  }

  Buffer own_, others_, lighter_;
};
