// The blocked kernel: given theta, each count is split by one multinomial.

inline void draw_unit_theta(LayerState& state, Stream& stream, int unit) {
  const double shape = static_cast<double>(state.shape[unit]) + state.count[unit];
  const double theta = draw_gamma(stream, shape) / (state.rate + state.exposure);
  state.theta[unit] = static_cast<float>(std::clamp<double>(theta, kWeightFloor, 1e30));
}

// theta ~ Gamma(shape + x, c + E) for the units that are switched on, and 0 for the others.
inline void draw_open_theta(LayerState& state, Streams& streams) {
  for (const int unit : state.drawn) state.theta[unit] = 0;
  state.drawn.assign(state.units);
  for (const int unit : state.drawn) draw_unit_theta(state, streams.scalar, unit);
}

inline void list_all_drawn(LayerState& state) {
  const int width = state.layer.width;
  if (state.drawn.size() == width) return;
  state.drawn.resize(width);
  std::iota(state.drawn.begin(), state.drawn.begin() + width, 0);
}

// The same for every unit, where there are no gates.
inline void draw_all_theta(LayerState& state, Streams& streams) {
  const int width = state.layer.width;
  const auto scale = static_cast<float>(1 / (state.rate + state.exposure));
  for (int at = 0; at < width; at += kLanes) {
    const Floats shape = larger(load(state.shape + at), broadcast(kWeightFloor));
    const Ints real = at + lane_numbers() < width;
    Floats value;
    unsigned left = try_small_gamma(streams.vector, smaller(shape, broadcast(1)), value);
    left = (left | mask_bits(shape > 1.0f)) & mask_bits(real);
    store(state.theta + at, real ? larger(value * scale, broadcast(kWeightFloor)) : Floats{});
    for (; left; left &= left - 1)
      if (const int unit = at + __builtin_ctz(left); !state.count[unit])
        draw_unit_theta(state, streams.scalar, unit);
  }
  for (const int unit : state.units)
    if (state.count[unit]) draw_unit_theta(state, streams.scalar, unit);
  list_all_drawn(state);
}

// Fills `cumulative` with running sums of loadings[k] theta[k] over the units with a theta.
inline void accumulate_weights(LayerState& state, const float* loadings) {
  double total = 0;
  for (int index = 0; index < state.drawn.size(); ++index)
    state.cumulative[index] = total +=
        loadings[state.drawn[index]] * state.theta[state.drawn[index]];
}

// One unit among the first `last` + 1 of those.
inline int choose_accumulated(const LayerState& state, Stream& stream, int last) {
  const double cut = stream.uniform() * state.cumulative[last];
  int index = 0;
  for (int below = 0; below < last; ++below) index += state.cumulative[below] <= cut;
  return state.drawn[index];
}

inline bool has_many_thetas(const LayerState& state) {
  return state.drawn.size() * kLanes > 2 * state.layer.stride;
}

inline int choose_by_theta(LayerState& state, Stream& stream, const float* loadings) {
  if (has_many_thetas(state))
    return choose_unit(loadings, state.theta, state.scratch, state.layer.width, state.layer.stride,
                       stream.bits());
  accumulate_weights(state, loadings);
  return choose_accumulated(state, stream, state.drawn.size() - 1);
}

inline void start_split(LayerState& state) {
  state.clear_counts();
  if (state.drawn.size()) return;
  state.drawn.resize(1);  // only an empty row, or a damaged file
  *state.drawn.begin() = 0;
}

// Splits the inputs token by token. Binomials would leave the tokens grouped by factor, and a
// collapsed pass over them would then not be exact.
inline void split_tokens(LayerState& state, Streams& streams) {
  constexpr int kFew = 3 * kLanes;
  start_split(state);
  const int size = state.drawn.size(), n_tokens = static_cast<int>(state.inputs.total);
  const std::int32_t* inputs = state.token_columns;
  for (int token = 0; token < n_tokens && size > kFew; ++token)
    state.tokens[token] = static_cast<std::uint16_t>(
        choose_by_theta(state, streams.scalar, state.loadings[inputs[token]]));
  // A token to a lane. These rows of Psi's transpose are still in cache, from setting the drive.
  for (int token = 0; token < n_tokens && size <= kFew; token += kLanes) {
    Floats ends[kFew], total{};
    for (int index = 0; index < size; ++index) {
      const int unit = state.drawn[index];
      ends[index] = total +=
          state.theta[unit] * gather(state.layer.by_factor[unit], inputs + token);
    }
    const Floats cut = total * streams.vector.uniform();
    Ints units = state.drawn[0] + Ints{};
    for (int index = 1; index < size; ++index)
      units = ends[index - 1] <= cut ? state.drawn[index] : units;
    const auto narrow = __builtin_convertvector(units, Shorts);
    std::memcpy(state.tokens + token, &narrow, sizeof narrow);
  }
  state.count_tokens();
  state.marked.list(state.units);
}
