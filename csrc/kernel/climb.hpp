// Where a new row starts. A Gibbs step moves shares by about 1 / sqrt(length), so a long row would
// keep almost any start. Instead it climbs to its likeliest counts of the topics: first by EM, and
// then by Newton's method over the topics with more than a few counts.

class RowClimb {
 public:
  explicit RowClimb(const Layer& layer)
      : counts_(layer.stride), weights_(layer.stride), slopes_(layer.stride) {}

  // Leaves in `state.weight` each unit's count plus its prior weight. With `scatter`, the counts
  // are a draw from the normal approximation to their posterior, and not its peak.
  void run(LayerState& state, const RowEntries& rows, RowScale& scale, Stream& stream, bool gated,
           bool scatter) {
    load_entries(state, rows);
    const int width = state.layer.width;
    const float* prior = state.layer.start_weight.data();
    const float even = static_cast<float>(state.inputs.total) / sum(prior, state.layer.stride);
    for (int at = 0; at < width; at += kLanes) store(weights_ + at, load(prior + at) * (1 + even));
    for (int pass = 0; pass < kPasses; ++pass) {
      expect(state, pass > 1 && pass < kPasses - 1 ? kMomentum : 0);
      if (state.has_repeats) scale.guess(state, 0, sum(counts_, state.layer.stride));
    }
    if (state.has_repeats && state.inputs.total > kDeepEntry * state.inputs.size) {
      refine(state, gated, nullptr);  // or the error in the shares would pass for repeats
      find_tables(state, scale);
    }
    refine(state, gated, scatter ? &stream : nullptr);
    std::copy_n(&weights_[0], state.layer.stride, &state.weight[0]);
  }

  // Gives each token a factor by those weights, or makes it a repeat.
  static void place_tokens(LayerState& state, Stream& stream) {
    const Layer& layer = state.layer;
    const double repeat = state.rate + state.exposure;
    for (std::int64_t token = 0; token < state.inputs.total; ++token) {
      const float* row = state.loadings[state.token_columns[token]];
      const double again = state.has_repeats ? state.places[token] * repeat : 0;
      if (again > 0 && stream.uniform() * (again + dot(row, state.weight, layer.stride)) < again) {
        state.tokens[token] = kRepeat;
        state.likelihoods[token] = 1;
        continue;
      }
      const int unit =
          choose_unit(row, state.weight, state.scratch, layer.width, layer.stride, stream.bits());
      state.tokens[token] = static_cast<std::uint16_t>(unit);
      state.likelihoods[token] = row[unit];
    }
    state.count_tokens();
    state.marked.list(state.units);
  }

 private:
  static constexpr int kPasses = 6, kMostRounds = 10;
  static constexpr float kMomentum = 0.7f;
  static constexpr float kLeastCount = 6;  // a few sweeps can remove a unit that has less
  // About what EM takes from each count. Without it, a few tokens keep a topic on by themselves.
  static constexpr float kDiscount = 3;
  static constexpr int kMostUnits = 256;
  static constexpr int kDeepEntry = 16;  // tokens; EM soon finds the tables of smaller counts
  static constexpr int kBisections = 8;

  void load_entries(const LayerState& state, const RowEntries& rows) {
    const Inputs& inputs = state.inputs;
    for (auto* own : {&values_, &may_repeat_, &roots_}) own->resize(inputs.size + kLanes);
    for (std::int64_t entry = 0; entry < inputs.size; ++entry) {
      values_[entry] = static_cast<float>(inputs.counts[entry]);
      may_repeat_[entry] = state.has_repeats && rows.may_repeat(state.input(inputs.columns[entry]));
    }
    std::fill_n(&values_[inputs.size], kLanes, 1);
  }

  // An entry with count x and rate u = Psi[m] . weights has a log likelihood of
  // sum_{i < x} log(u + i s), where s is c + E if it may repeat and else 0. This adds up its slopes
  // in u, and keeps the root of its curvature. The sums over i > 0 are taken as integrals.
  template <bool kCurved = true>
  void weigh(const LayerState& state) {
    const auto repeat = static_cast<float>(state.rate + state.exposure);
    const int width = state.layer.width;
    std::fill_n(&slopes_[0], state.layer.stride, 0);
    for (std::int64_t first = 0; first < state.inputs.size; first += kLanes) {
      const EntryGroup group(state.loadings, state.inputs.columns, first, state.inputs.size);
      const Floats rates = group.rates(weights_, width), later = load(&values_[first]) - 1.0f;
      const Floats inverse = 1.0f / rates;
      Floats slope = later * inverse, bend = later;
      if (state.has_repeats) {
        const Floats s = load(&may_repeat_[first]) * repeat, near = 1.0f / (rates + 0.5f * s);
        const Floats y = larger(s * later * near, broadcast(1e-20f));
        slope = later * near * (y < 0.01f ? 1.0f - y * (0.5f - y / 3.0f) : logarithm(1.0f + y) / y);
        bend = later * (near * rates) * (near * rates) / (1.0f + y);
      }
      group.add(inverse + slope, slopes_, width);
      if (kCurved)
        for (int lane = 0; lane < kLanes; ++lane)
          roots_[first + lane] = inverse[lane] * std::sqrt(1 + bend[lane]);
    }
  }

  // One pass of EM.
  void expect(const LayerState& state, float momentum) {
    weigh<false>(state);
    for (int at = 0; at < state.layer.width; at += kLanes) {
      const Floats now = load(slopes_ + at) * load(weights_ + at);
      const Floats ahead = momentum ? pushed(now, load(counts_ + at), momentum) : now;
      store(counts_ + at, now);
      store(weights_ + at,
            ahead * (ahead / (ahead + kDiscount)) + load(&state.layer.start_weight[at]));
    }
  }

  // Newton's method. With a stream, it ends at a draw near the peak.
  void refine(const LayerState& state, bool gated, Stream* scatter) {
    const float* prior = state.layer.start_weight.data();
    choose_units(state.layer.width);
    for (int round = 1; units_.size() > 1; ++round) {
      weigh(state);
      const bool is_last = step(state, gated) < 4.0 * units_.size() || round == kMostRounds;
      if (is_last && scatter) perturb(*scatter);
      // Until the end no count falls to 0, from where Newton's steps would only double it.
      for (int index = 0; index < selection_.size; ++index) {
        const int unit = units_[index];
        counts_[unit] = std::max<float>(selection_.counts[index], is_last ? 0 : counts_[unit] / 16);
        weights_[unit] = counts_[unit] + prior[unit];
      }
      if (is_last) break;
      expect(state, 0);
    }
  }

  // Large negative binomial counts may sit at few tables, and EM and sweeps lower their number by
  // only a small part in each step. So T = sum(theta) is found by bisection, as the point at which
  // the entries open T E tables, with E the exposure that goes with T.
  void find_tables(LayerState& state, RowScale& scale) {
    const int stride = state.layer.stride;
    const auto set_total = [&](double total) {
      scale.guess(state, 0, total * state.exposure);
      const auto ratio = static_cast<float>(total * state.exposure / sum(weights_, stride));
      for (int at = 0; at < stride; at += kLanes) store(weights_ + at, load(weights_ + at) * ratio);
    };
    double low = 1, high = std::max(low, sum(counts_, stride) / state.exposure);
    for (int round = 0; round < kBisections; ++round) {
      const double middle = std::sqrt(low * high);
      set_total(middle);
      weigh<false>(state);
      if (dot(slopes_, weights_, stride) < sum(weights_, stride))
        high = middle;
      else
        low = middle;
    }
    set_total(high);
    expect(state, 0);
  }

  void choose_units(int width) {
    units_.clear();
    for (int unit = 0; unit < width; ++unit)
      if (counts_[unit] >= kLeastCount) units_.push_back(unit);
    if (std::ssize(units_) <= kMostUnits) return;
    std::ranges::stable_sort(units_, [&](int a, int b) { return counts_[a] > counts_[b]; });
    units_.resize(kMostUnits);
  }

  // One of Newton's steps. It returns its squared length, in standard errors.
  double step(const LayerState& state, bool gated) {
    const int size = static_cast<int>(units_.size());
    const double total = static_cast<double>(state.inputs.total);
    selection_.resize(size);
    add_curvature(state);
    for (int index = 0; index < size; ++index) {
      const int unit = units_[index];
      double* line = &selection_.curvature[index * size];
      // Without this ridge, two topics that are alike in the row's columns would have no solution.
      line[index] += 1e-5 * line[index] + 1 / (total * total);
      selection_.pull[index] = slopes_[unit] - 1;
      for (int at = 0; at < size; ++at) selection_.pull[index] += line[at] * counts_[units_[at]];
      // A gated unit's prior gives a share s a density that goes as s^r.
      const double power = gated ? std::min(state.layer.dispersion[unit], 1.0f) : 0;
      selection_.odds[index] = std::log(state.layer.start_weight[unit]) +
                               power * std::log((1 + counts_[unit]) / (1 + total));
    }
    selection_.solve();
    double length = 0;
    for (int a = 0; a < size; ++a)
      for (int b = 0; b < size; ++b)
        length += selection_.curvature[a * size + b] * (selection_.counts[a] - counts_[units_[a]]) *
                  (selection_.counts[b] - counts_[units_[b]]);
    return length;
  }

  // The sum over the entries of (root Psi[m])' (root Psi[m]), in pieces that stay in cache.
  void add_curvature(const LayerState& state) {
    constexpr int kPiece = 64;
    const int size = selection_.size;
    scaled_.resize(size * kPiece);
    for (std::int64_t first = 0; first < state.inputs.size; first += kPiece) {
      const auto n_entries =
          static_cast<int>(std::min<std::int64_t>(kPiece, state.inputs.size - first));
      if (n_entries < kPiece) std::ranges::fill(scaled_, 0);
      for (int at = 0; at < n_entries; ++at) {
        const float* row = state.loadings[state.inputs.columns[first + at]];
        for (int index = 0; index < size; ++index)
          scaled_[index * kPiece + at] = roots_[first + at] * row[units_[index]];
      }
      for (int a = 0; a < size; ++a)
        for (int b = 0; b <= a; ++b)
          selection_.curvature[a * size + b] +=
              dot(&scaled_[a * kPiece], &scaled_[b * kPiece], padded(n_entries));
    }
    for (int a = 0; a < size; ++a)
      for (int b = 0; b < a; ++b)
        selection_.curvature[b * size + a] = selection_.curvature[a * size + b];
  }

  // Solves again with noise in the slopes, whose covariance is the curvature, by Cholesky's method.
  // Logistic noise in the log odds keeps each unit as often as those say.
  void perturb(Stream& stream) {
    const int size = selection_.size;
    for (double& odds : selection_.odds) odds += std::log(1 / stream.uniform() - 1);
    std::vector<double> rest = selection_.curvature;
    for (int a = 0; a < size; ++a) {
      const double pivot = rest[a * size + a];
      if (!(pivot > 0)) continue;
      const double noise = draw_normal(stream) / std::sqrt(pivot);
      for (int b = a; b < size; ++b) selection_.pull[b] += noise * rest[a * size + b];
      for (int b = a + 1; b < size; ++b)
        for (int at = b; at < size; ++at)
          rest[b * size + at] -= rest[a * size + b] / pivot * rest[a * size + at];
    }
    selection_.solve();
  }

  Buffer counts_, weights_, slopes_;
  std::vector<float> values_, may_repeat_, roots_, scaled_;
  std::vector<int> units_;
  Selection selection_;
};
