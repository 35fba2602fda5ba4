// Splitting whole counts among the units that have a theta, each by one multinomial.

class CountSplitter {
 public:
  // Adds the parts to `tally`, if there is one, and returns the sum of part log Psi[m][k].
  // With `whole`, no count is divided: a huge count spread evenly at the start of a fit would take
  // over every factor.
  double split(LayerState& state, const RowEntries& rows, Streams& streams, bool whole,
               Tally* tally) {
    start_split(state);
    next_ = filled_ = n_parts_ = 0;
    log_likelihood_ = 0;
    const Layer& layer = state.layer;
    if (whole || layer.width > Tally::kNarrow || layer.loadings.rows > Tally::kMostNarrowInputs)
      split_wide(state, rows, streams, whole, tally);
    else if (layer.width <= 8)
      split_narrow<8 / kLanes>(state, rows, streams, tally);
    else
      split_narrow<16 / kLanes>(state, rows, streams, tally);
    add_logs();
    for (int unit = 0; unit < std::min(layer.width, Tally::kNarrow); ++unit)
      if (state.count[unit]) state.marked.insert(unit);
    for (const int unit : state.drawn)
      if (state.count[unit]) state.marked.insert(unit);
    state.marked.list(state.units);
    return log_likelihood_;
  }

 private:
  static constexpr int kMostCompared = 512;  // binomials are faster for a larger count
  static constexpr int kHeld = 256, kFilledAtOnce = 256;

  // Every unit has a lane of its own, and most entries take no branch.
  template <int kVectors>
  void split_narrow(LayerState& state, const RowEntries& rows, Streams& streams, Tally* tally) {
    constexpr int kAtOnce = 4;  // tokens
    std::int32_t unused[Tally::kNarrow] = {};
    std::int32_t* table = tally ? tally->narrow_row() : unused;
    const int spacing = tally ? Tally::kNarrow : 0, last = state.drawn[state.drawn.size() - 1];
    Ints counts[kVectors] = {};
    Floats logs{};
    for (std::int64_t entry = 0; entry < state.inputs.size; ++entry) {
      const std::int32_t column = state.inputs.columns[entry];
      const float* loadings = state.loadings[column];
      const std::int32_t input = state.input(column);
      const std::int64_t whole = tables(state, rows, streams.scalar, entry);
      const int amount = static_cast<int>(std::min<std::int64_t>(whole, kMostCompared));
      const float* uniforms = take_uniforms(streams, amount);
      Floats ends[kVectors], total{}, own;
      for (int part = 0; part < kVectors; ++part, total += own)
        ends[part] =
            total +
            running_sums(load(loadings + part * kLanes) * load(state.theta + part * kLanes), own);
      // Each token has a uniform, and each unit counts those that fall below its running sum.
      Ints below[kVectors] = {}, parts[kVectors], falls{};
      int token = 0;
      do {
        for (int step = 0; step < kAtOnce; ++step, ++token) {
          const Floats cut = total * uniforms[token];
          const Ints is_real = token + Ints{} < amount;
          for (int part = 0; part < kVectors; ++part) below[part] -= (cut < ends[part]) & is_real;
        }
      } while (token < amount);
      for (int part = 0; part < kVectors; ++part) {
        below[part] = part * kLanes + lane_numbers() < last ? below[part] : amount + Ints{};
        parts[part] = below[part] - shift_in(below[part], part ? below[part - 1][kLanes - 1] : 0);
        falls |= parts[part] < 0;  // rounding can make the running sums fall by a last bit
      }
      if (whole > amount || mask_bits(falls)) [[unlikely]] {
        split_by_binomials(state, streams.scalar, column, whole, tally);
        continue;
      }
      for (int part = 0; part < kVectors; ++part) {
        std::int32_t* cells = table + input * spacing + part * kLanes;
        Ints held;
        std::memcpy(&held, cells, sizeof held);
        held += parts[part];
        std::memcpy(cells, &held, sizeof held);
        counts[part] += parts[part];
        logs += to_floats(parts[part]) *
                logarithm(larger(load(loadings + part * kLanes), broadcast(kLoadingFloor)));
      }
      if (state.batch && tally && state.batch->blocks[column]) [[unlikely]] {
        std::int32_t by_unit[kVectors * kLanes];
        std::memcpy(by_unit, parts, sizeof by_unit);
        for (int unit = 0; unit <= last; ++unit)
          state.batch->note_assigned(column, unit, by_unit[unit]);
      }
    }
    for (int unit = 0; unit <= last; ++unit)
      state.count[unit] += counts[unit / kLanes][unit % kLanes];
    log_likelihood_ += sum_lanes(logs);
  }

  void split_wide(LayerState& state, const RowEntries& rows, Streams& streams, bool whole,
                  Tally* tally) {
    gather_theta(state);
    Stream& stream = streams.scalar;
    for (std::int64_t entry = 0; entry < state.inputs.size; ++entry) {
      const std::int32_t column = state.inputs.columns[entry];
      const float* loadings = state.loadings[column];
      if (whole) {
        const bool repeats = state.has_repeats && rows.may_repeat(state.input(column));
        const std::int64_t amount = repeats ? 1 : state.inputs.counts[entry];
        const float* suits = amount > 256 ? heaviest(state, loadings) : loadings;
        take(state, column, choose_by_theta(state, stream, suits), amount, tally);
      } else if (auto amount = tables(state, rows, stream, entry); amount > kMostCompared) {
        split_by_binomials(state, stream, column, amount, tally);
      } else if (amount <= 2 && has_many_thetas(state)) {
        for (; amount; --amount)
          take(state, column, choose_by_theta(state, stream, loadings), 1, tally);
      } else {
        split_by_uniforms(state, streams, column, static_cast<int>(amount), tally);
      }
    }
  }

  [[gnu::always_inline]] void take(LayerState& state, std::int32_t column, int unit,
                                   std::int64_t part, Tally* tally) {
    state.count[unit] += part;
    if (tally) {
      tally->add(state.input(column), unit, part);
      if (state.batch) state.batch->note_assigned(column, unit, part);
    }
    parts_[n_parts_] = static_cast<float>(part);
    chances_[n_parts_] = state.loadings[column][unit];
    if (++n_parts_ == kHeld) add_logs();
  }

  // A few more than `amount` can be read.
  [[gnu::always_inline]] const float* take_uniforms(Streams& streams, int amount) {
    if (next_ + amount > filled_) [[unlikely]] {
      filled_ = std::max(kFilledAtOnce, padded(amount));
      streams.vector.fill(uniforms_, filled_);
      next_ = 0;
    }
    return uniforms_ + std::exchange(next_, next_ + amount);
  }

  void gather_theta(const LayerState& state) {
    const int size = state.drawn.size();
    units_.assign(state.drawn.begin(), state.drawn.end());
    units_.resize(padded(size), units_.back());
    theta_.assign(padded(size), 0);
    ends_.resize(padded(size));
    for (int index = 0; index < size; ++index) theta_[index] = state.theta[units_[index]];
  }

  // As split_narrow does, over the units that have a theta.
  void split_by_uniforms(LayerState& state, Streams& streams, std::int32_t column, int amount,
                         Tally* tally) {
    const float *uniforms = take_uniforms(streams, amount), *loadings = state.loadings[column];
    const int stride = state.drawn.size(), last = stride - 1;
    Floats total{};
    for (int at = 0; at < stride; at += kLanes) {
      Floats own;
      const Floats weights = gather(loadings, &units_[at]) * load(&theta_[at]);
      store(&ends_[at], total + running_sums(weights, own));
      total += own;
    }
    if (amount == 1) {
      int index = 0;
      for (int at = 0; at < stride; at += kLanes)
        index += count_at_most(load(&ends_[at]), total * uniforms[0]);
      return take(state, column, units_[std::min(index, last)], 1, tally);
    }
    int before = 0;
    for (int at = 0; at < stride; at += kLanes) {
      const Floats ends = load(&ends_[at]) / larger(total, broadcast(1e-37f));
      Ints below{};
      for (int token = 0; token < amount; ++token) below -= uniforms[token] < ends;
      below = at + lane_numbers() < last ? below : amount + Ints{};
      // Rounding can make the running sums fall by a last bit, so each part is from the highest.
      for (unsigned rising = mask_bits(below > shift_in(below, before)); rising;
           rising &= rising - 1) {
        const int lane = __builtin_ctz(rising), part = below[lane] - before;
        if (part <= 0) continue;
        take(state, column, units_[at + lane], part, tally);
        before += part;
      }
    }
  }

  void split_by_binomials(LayerState& state, Stream& stream, std::int32_t column,
                          std::int64_t amount, Tally* tally) {
    const float* loadings = state.loadings[column];
    accumulate_weights(state, loadings);
    for (int last = state.drawn.size() - 1; amount; --last) {
      const int unit = state.drawn[last];
      const double chance = loadings[unit] * state.theta[unit] / state.cumulative[last];
      const std::int64_t part = last ? draw_binomial(stream, amount, chance) : amount;
      if (part) take(state, column, unit, part, tally);
      amount -= part;
    }
  }

  // What an entry gives to the factors. Of a negative binomial count, that is CRT(count, rate).
  [[gnu::always_inline]] static std::int64_t tables(const LayerState& state, const RowEntries& rows,
                                                    Stream& stream, std::int64_t entry) {
    const std::int32_t column = state.inputs.columns[entry];
    const std::int64_t count = state.inputs.counts[entry];
    if (!state.has_repeats || count == 1 || !rows.may_repeat(state.input(column))) return count;
    const double rate = dot(state.loadings[column], state.theta, state.layer.stride);
    const auto drawn =
        dpfm::draw_tables(stream, count, rate > 1e-30 ? std::min(rate, 1e30) : 1e-30);
    if (state.batch) state.batch->tables[entry] = drawn;
    return drawn;
  }

  // A whole count x suits a factor as loadings[k]^x does, which for a large x leaves only the
  // largest.
  static const float* heaviest(LayerState& state, const float* loadings) {
    const float least = 0.99f * *std::max_element(loadings, loadings + state.layer.width);
    for (int at = 0; at < state.layer.stride; at += kLanes)
      store(state.weight + at, ones_where(load(loadings + at) >= least));
    return state.weight;
  }

  void add_logs() {
    Floats total{};
    for (int at = 0; at < n_parts_; at += kLanes)
      total += at + lane_numbers() < n_parts_ ? load(parts_ + at) * logarithm(load(chances_ + at))
                                              : Floats{};
    log_likelihood_ += sum_lanes(total);
    n_parts_ = 0;
  }

  std::vector<int> units_;  // those with a theta, padded
  std::vector<float> theta_, ends_;
  float uniforms_[kMostCompared + kPadding] = {}, parts_[kHeld] = {}, chances_[kHeld] = {};
  int next_ = 0, filled_ = 0, n_parts_ = 0;
  double log_likelihood_ = 0;
};
