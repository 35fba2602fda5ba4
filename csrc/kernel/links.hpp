// How a layer depends on the one above. The row sampler calls, for each link:
//   set_prior    on the way down: shape and empty_weight, from the drive
//   draw_theta   where theta is needed
//   draw_gates   on the way up, once the counts are known
//   prior_mass   the sum of the shapes of theta, for the row's scale
//   draw_sent    the count that a unit sends up
//   exposure_above

inline void set_ungated_prior(LayerState& state, const float* shape) {
  state.shape = shape;
  std::copy_n(shape, state.layer.stride, &state.empty_weight[0]);
}

// h = 1(z > 0) with z ~ Poisson(lambda), and theta ~ Gamma(r, c) (Henao et al. 2015).
struct BernoulliLink {
  static constexpr bool kGated = true;

  static const float* top_drive(const Globals& globals) { return globals.top_rates.data(); }

  // P(h = 1 | x = 0) = g / (g + exp(r log(1 + E / c) - lambda)), with g = 1 - exp(-lambda).
  static void set_prior(LayerState& state) {
    state.shape = state.layer.dispersion.data();
    const auto exposure = static_cast<float>(log_one_plus(state.exposure / state.rate));
    const int stride = state.layer.stride;
    const float *drive = state.drive, *shape = state.shape, *floor = state.floor;
    float *open_chance = state.open_chance, *empty_weight = state.empty_weight;
    for (int at = 0; at < stride; at += kLanes) {  // two short loops overlap better than a long one
      const Floats power = load(shape + at) * exposure - load(drive + at);
      store(open_chance + at, exponential(smaller(power, broadcast(60))));
    }
    for (int at = 0; at < stride; at += kLanes) {
      const Floats opens = one_minus_exp(load(drive + at));
      const Floats chance = opens / (opens + load(open_chance + at));
      store(open_chance + at, chance);
      store(empty_weight + at, larger(load(shape + at) * chance, load(floor + at)));
    }
  }

  static void draw_theta(LayerState& state, Streams& streams) { draw_open_theta(state, streams); }

  static void draw_gates(LayerState& state, Streams& streams) {
    VectorStream stream = streams.vector;     // a local copy stays in registers
    const float* chance = state.open_chance;  // 0 in the padding
    for (int first = 0, stride = state.layer.stride; first < stride; first += 64) {
      std::uint64_t opened = 0;
      for (int at = first; at < std::min(first + 64, stride); at += kLanes)
        opened |= std::uint64_t{mask_bits(stream.uniform() < load(chance + at))} << (at - first);
      state.marked.insert_lanes(first, opened);
    }
    streams.vector = stream;
    state.marked.list(state.units);
  }

  static double prior_mass(const LayerState& state) {
    double mass = 0;
    for (const int unit : state.units) mass += state.shape[unit];
    return mass;
  }

  static std::int64_t draw_sent(const LayerState& state, Streams& streams, int unit) {
    return draw_positive_poisson(streams.scalar, std::min(state.drive[unit], 1e9f));
  }

  static double exposure_above(const LayerState&) { return 1; }
};

// theta ~ Gamma(lambda, c), without gates (Zhou, Cong and Chen 2015).
struct GammaLink {
  static constexpr bool kGated = false;

  static const float* top_drive(const Globals& globals) {
    return globals.layers.back().dispersion.data();
  }

  static void set_prior(LayerState& state) {
    for (int at = 0; at < state.layer.stride; at += kLanes)
      store(state.drive + at, larger(load(state.drive + at), load(state.floor + at)));
    set_ungated_prior(state, state.drive);
  }

  static void draw_theta(LayerState& state, Streams& streams) { draw_all_theta(state, streams); }

  static void draw_gates(LayerState&, Streams&) {}

  static double prior_mass(const LayerState& state) { return sum(state.shape, state.layer.stride); }

  static std::int64_t draw_sent(const LayerState& state, Streams& streams, int unit) {
    return draw_tables(streams, state.count[unit], state.shape[unit]);
  }

  static double exposure_above(const LayerState& state) {
    return std::max(log_one_plus(state.exposure / state.rate), kRateFloor);
  }
};
