// The blocked kernel: given theta, each count is split by one multinomial.

inline void draw_unit_theta(LayerState& state, Stream& stream, int unit) {
  const double shape = static_cast<double>(state.shape[unit]) + state.count[unit];
  const double theta = draw_gamma(stream, shape) / (state.rate + state.exposure);
  state.theta[unit] = static_cast<float>(std::clamp<double>(theta, kWeightFloor, 1e30));
}

// theta ~ Gamma(shape + x, c + E) for the units that are switched on, and 0 for the others.
inline void draw_open_theta(LayerState& state, Streams& streams) {
  for (const int unit : state.drawn) state.theta[unit] = 0;
  state.drawn = state.units;
  for (const int unit : state.drawn) draw_unit_theta(state, streams.scalar, unit);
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
  if (std::ssize(state.drawn) == width) return;
  state.drawn.resize(width);
  for (int unit = 0; unit < width; ++unit) state.drawn[unit] = unit;
}

// Splits `amount` with weights loadings[k] theta[k], and calls `take(unit, part)` for each part.
// Returns the sum of the weights.
template <class Take>
double split_count(LayerState& state, Stream& stream, const float* loadings, std::int64_t amount,
                   Take take) {
  const int size = static_cast<int>(state.drawn.size());
  const int* drawn = state.drawn.data();
  // Tokens must come in random order: a collapsed pass over sorted ones would not be exact.
  const bool singly = state.tokens;
  if ((singly || amount <= 8) && size * kLanes > 2 * state.layer.stride) {
    Choice choice{};
    for (; amount; --amount) {
      choice = choose_unit(loadings, state.theta, state.scratch, state.layer.width,
                           state.layer.stride, stream.bits());
      take(choice.unit, 1);
    }
    return choice.total;
  }
  state.cumulative.resize(size);
  double* cumulative = state.cumulative.data();
  double total = 0;
  for (int index = 0; index < size; ++index)
    cumulative[index] = total += loadings[drawn[index]] * state.theta[drawn[index]];
  int last = size - 1;
  for (; !singly && last > 0 && amount > 2 * last + 8; --last) {
    const double own = loadings[drawn[last]] * state.theta[drawn[last]];
    const std::int64_t part = draw_binomial(stream, amount, own / cumulative[last]);
    if (part) take(drawn[last], part);
    amount -= part;
  }
  if (last == 0 && amount) take(drawn[0], amount);
  for (; last > 0 && amount; --amount) {
    const double cut = stream.uniform() * cumulative[last];
    int index = 0;
    for (int below = 0; below < last; ++below) index += cumulative[below] <= cut;
    take(drawn[index], 1);
  }
  return total;
}

// Gives all inputs to factors anew. The parts go to the layer's tokens if it keeps them, and
// otherwise to `tally`, if there is one. With `whole`, no count is divided: a huge count spread
// evenly at the start would take over every factor. Returns the log likelihood given theta.
inline double split_inputs(LayerState& state, Stream& stream, Tally* tally, bool whole = false) {
  state.clear_counts();
  if (state.inputs.size && state.drawn.empty()) {  // no sweep leads here, but a damaged file may
    state.drawn.push_back(0);
    state.theta[0] = 1;
  }
  std::uint16_t* token = state.tokens;
  const double mass = token ? 1 : sum(state.theta, state.layer.stride);
  double log_likelihood = 0;
  for (std::int64_t entry = 0; entry < state.inputs.size; ++entry) {
    const std::int32_t column = state.inputs.columns[entry];
    const std::int64_t amount = state.inputs.counts[entry];
    const auto take = [&](int unit, std::int64_t part) {
      if (whole) part = amount;
      state.add_count(unit, part);
      if (token)
        token = std::fill_n(token, part, static_cast<std::uint16_t>(unit));
      else if (tally)
        tally->add(column, unit, part);
    };
    const float* loadings = state.layer.loadings[column];
    const double total = split_count(state, stream, loadings, whole ? 1 : amount, take);
    if (!token) log_likelihood += amount * std::log(total / mass);
  }
  state.marked.list(state.units);
  return log_likelihood;
}
