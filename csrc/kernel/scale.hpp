// A row's rate c and exposure E in layer 0, which both follow from T = sum(theta).

// c ~ Gamma(1 + sum(shape), prior + T), from an exponential prior of that rate.
inline void draw_rate(LayerState& state, Stream& stream, double mass, double total, double prior) {
  state.rate = std::max(draw_gamma(stream, 1 + mass) / (prior + total), kRateFloor);
}

// E has a part for each of the row's blocks:
//   Poisson                1
//   multinomial            u ~ Gamma(tokens, T), given which its tokens are Poisson counts too
//   negative binomial      -log(1 - p), with p ~ Beta(1 + tokens, concentration + T)
//   Dirichlet-multinomial  -log(1 - p), with p ~ Beta(tokens, T)
// The first block is the data's own. Any other that has no tokens in the row was not measured.
class RowScale {
 public:
  explicit RowScale(const SweepJob& job)
      : concentration_(job.globals.concentration),
        rate_prior_(job.globals.rate_prior),
        likelihoods_(job.rows.entries->likelihoods),
        has_repeats_(job.rows.entries->has_repeats) {}

  void load(const std::int64_t* totals) { totals_ = totals; }

  void start(LayerState& state) const {
    state.rate = 1 / rate_prior_;
    state.exposure = has_repeats_ ? 2 / concentration_ : 1;
    if (has_repeats_ && !is_first(Likelihood::negative_binomial))
      state.exposure = typical_exposure(2 * rate_prior_);
  }

  void draw(LayerState& state, Stream& stream, double mass) {
    const bool learns_rate = state.layer.fixed_rate == 0;
    if (!learns_rate && is_first(Likelihood::poisson) && !tokens(Likelihood::multinomial)) return;
    const double total =
        draw_gamma(stream, mass + state.assigned()) / (state.rate + state.exposure);
    if (learns_rate) draw_rate(state, stream, mass, total, rate_prior_);
    state.exposure = is_first(Likelihood::poisson);
    if (is_first(Likelihood::negative_binomial)) {
      const double successes = draw_gamma(stream, 1 + totals_[0]);
      set_odds(state, successes / std::max(draw_gamma(stream, concentration_ + total), 1e-300));
    }
    if (!is_first(Likelihood::poisson)) state.exposure += tokens(Likelihood::poisson) > 0;
    for (std::size_t block = 0; block < likelihoods_.size(); ++block)
      if (totals_[block])
        state.exposure +=
            draw_part(stream, likelihoods_[block], totals_[block], std::max(total, 1e-15));
    state.exposure = std::max(state.exposure, kLeastExposure);
  }

  // Values near the conditional means, for sweeps that need not be exact.
  void guess(LayerState& state, double mass) { guess(state, mass, state.assigned()); }

  void guess(LayerState& state, double mass, double assigned) {
    const double total = assigned / state.exposure;
    if (state.layer.fixed_rate == 0) state.rate = (1 + mass) / (rate_prior_ + total);
    if (is_first(Likelihood::negative_binomial)) {
      const double others = tokens(Likelihood::poisson) + tokens(Likelihood::multinomial);
      const double own = std::max(total - others / state.exposure, 0.0);
      set_odds(state, (1 + totals_[0]) / (concentration_ + own));
    } else if (has_repeats_) {
      state.exposure = typical_exposure(std::max(total, 1.0));
    }
  }

 private:
  static constexpr double kLeastExposure = 1e-10;  // the state keeps E - 1

  bool is_first(Likelihood likelihood) const { return likelihoods_[0] == likelihood; }

  std::int64_t tokens(Likelihood likelihood) const {
    std::int64_t sum = 0;
    for (std::size_t block = 0; block < likelihoods_.size(); ++block)
      if (likelihoods_[block] == likelihood) sum += totals_[block];
    return sum;
  }

  // That of a block whose total is given. In logarithms, since a Gamma(T) of a small T underflows.
  static double draw_part(Stream& stream, Likelihood likelihood, double tokens, double total) {
    if (likelihood == Likelihood::multinomial) return draw_gamma(stream, tokens) / total;
    if (likelihood != Likelihood::dirichlet_multinomial) return 0;
    const double log_successes = std::log(draw_gamma(stream, tokens));
    const double log_odds = log_successes - draw_log_gamma(stream, total);
    return std::max(log_odds, 0.0) + std::log1p(std::exp(-std::abs(log_odds)));
  }

  double typical_exposure(double total) const {
    double sum = kLeastExposure;
    for (std::size_t block = 0; block < likelihoods_.size(); ++block) {
      const double odds = totals_[block] / total;
      sum += allows_repeats(likelihoods_[block]) ? std::log1p(odds) : odds;
    }
    return sum;
  }

  static void set_odds(LayerState& state, double odds) {
    state.exposure = state.scale = std::max(std::log1p(odds), kLeastExposure);
  }

  double concentration_, rate_prior_;
  std::span<const Likelihood> likelihoods_;
  bool has_repeats_;
  const std::int64_t* totals_ = nullptr;  // the row's tokens in each block
};
