// A row's rate c and exposure E in layer 0, which both follow from T = sum(theta).

// c ~ Gamma(1 + sum(shape), prior + T), from an exponential prior of that rate.
inline void draw_rate(LayerState& state, Stream& stream, double mass, double total, double prior) {
  state.rate = std::max(draw_gamma(stream, 1 + mass) / (prior + total), kRateFloor);
}

// E has a part for each likelihood of the row's blocks:
//   Poisson            1
//   multinomial        u ~ Gamma(tokens, T), given which its tokens are Poisson counts too
//   negative binomial  -log(1 - p), with p ~ Beta(1 + tokens, concentration + T)
class RowScale {
 public:
  explicit RowScale(const SweepJob& job)
      : concentration_(job.globals.concentration), has_repeats_(job.rows.has_repeats) {}

  void load(const Totals& totals) { totals_ = totals; }

  void start(LayerState& state) const {
    state.rate = 1 / concentration_;
    state.exposure = has_repeats_ ? 2 / concentration_ : 1;
  }

  void draw(LayerState& state, Stream& stream, double mass) {
    const bool learns_rate = state.layer.fixed_rate == 0;
    const auto given = totals_[Likelihood::multinomial];
    if (!learns_rate && !given && !has_repeats_) return;
    const double total =
        draw_gamma(stream, mass + state.assigned()) / (state.rate + state.exposure);
    if (learns_rate) draw_rate(state, stream, mass, total, concentration_);
    state.exposure = 1;
    if (has_repeats_) {
      const double successes = draw_gamma(stream, 1 + totals_[Likelihood::negative_binomial]);
      set_odds(state, successes / std::max(draw_gamma(stream, concentration_ + total), 1e-300));
      state.exposure += totals_[Likelihood::poisson] > 0;
    }
    if (given) state.exposure += draw_gamma(stream, given) / std::max(total, 1e-15);
  }

  // Values near the conditional means, for sweeps that need not be exact.
  void guess(LayerState& state, double mass) {
    const double total = state.assigned() / state.exposure;
    if (state.layer.fixed_rate == 0) state.rate = (1 + mass) / (concentration_ + total);
    if (!has_repeats_) return;
    const double others = totals_[Likelihood::poisson] + totals_[Likelihood::multinomial];
    const double own = std::max(total - others / state.exposure, 0.0);
    set_odds(state, (1 + totals_[Likelihood::negative_binomial]) / (concentration_ + own));
  }

 private:
  static void set_odds(LayerState& state, double odds) {
    state.exposure = std::max(std::log1p(odds), 1e-10);  // the state keeps E - 1
    state.scale_sum = state.exposure + (state.layer.fixed_rate == 0 ? state.rate : 0);
  }

  double concentration_;
  bool has_repeats_;
  Totals totals_;
};
