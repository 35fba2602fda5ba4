// What one thread notes of the rows it sweeps.

class StatisticsRecorder {
 public:
  explicit StatisticsRecorder(Statistics& shared)
      : shared_(shared), ungated_exposure_(shared.sums.size()) {
    for (std::size_t level = 0; level < shared.sums.size(); ++level) {
      tallies_.emplace_back(shared.counts[level]);
      sums_.emplace_back(shared.sums[level].size());
    }
  }

  const std::uint8_t* token_bytes() const { return tallies_[0].bytes(); }

  // A part of a count, under the blocked kernel.
  void add_part(int level, const LayerState& state, std::int32_t column, int unit,
                std::int64_t part) {
    tallies_[level].add(column, unit, part);
    if (level == 0) add_likelihood(part * std::log(state.layer.loadings[column][unit]));
  }

  // To be called once the layer has its new rate and has sent its counts up.
  void add_layer(int level, const LayerState& state, bool gated, Streams& streams) {
    if (state.tokens) add_tokens(level, state);
    const auto exposure =
        static_cast<std::int64_t>(0.5 + kFixedPoint * std::log1p(state.exposure / state.rate));
    const double share = kFixedPoint / std::max<std::int64_t>(state.assigned(), 1);
    ungated_exposure_[level] += exposure;
    scale_sum_ += static_cast<std::int64_t>(0.5 + kFixedPoint * std::min(state.scale_sum, 1e3));
    for (std::size_t index = 0; index < state.units.size(); ++index) {
      const int unit = state.units[index];
      const std::int64_t count = state.count[unit], sent = state.sent_counts[index];
      std::int64_t* sums = &sums_[level][unit * kSums];
      sums[kAssigned] += count;
      sums[kTables] += gated ? draw_tables(streams, count, state.shape[unit]) : sent;
      sums[kSent] += sent;
      sums[kOpen] += 1;
      sums[kShare] += static_cast<std::int64_t>(count * share);
      sums[kExposure] += exposure;
    }
  }

  void flush(bool gated) {
    for (Tally& tally : tallies_) tally.flush();
    const std::scoped_lock guard(shared_.lock);
    shared_.log_likelihood = static_cast<std::int64_t>(shared_.log_likelihood - log_likelihood_);
    for (std::size_t level = 0; level < sums_.size(); ++level)
      for (std::int64_t unit = 0; unit < shared_.sums[level].columns; ++unit) {
        std::int64_t* sums = &sums_[level][unit * kSums];
        sums[kUngatedExposure] = ungated_exposure_[level];
        sums[kScale] = level ? 0 : scale_sum_;
        if (!gated) sums[kExposure] = ungated_exposure_[level];
        for (int sum = 0; sum < kSums; ++sum) shared_.sums[level][sum][unit] += sums[sum];
      }
  }

 private:
  void add_tokens(int level, const LayerState& state) {
    const auto n_tokens = static_cast<int>(state.inputs.total);
    if (!state.has_repeats)
      return add_tables(level, state.token_columns, state.tokens, state.likelihoods.data(),
                        n_tokens);
    if (std::ssize(table_units_) < n_tokens) {
      table_columns_.resize(n_tokens);
      table_units_.resize(n_tokens);
      table_likelihoods_.resize(n_tokens + kLanes, 1);
    }
    int size = 0;
    for (int token = 0; token < n_tokens; size += state.tokens[token++] != kRepeat) {
      table_columns_[size] = state.token_columns[token];
      table_units_[size] = state.tokens[token];
      table_likelihoods_[size] = state.likelihoods[token];
    }
    add_tables(level, table_columns_.data(), table_units_.data(), table_likelihoods_.data(), size);
  }

  void add_tables(int level, const std::int32_t* columns, const std::uint16_t* units,
                  const float* likelihoods, int size) {
    tallies_[level].add_tokens(columns, units, size);
    if (level > 0) return;
    Floats total{};
    for (int at = 0; at < size; at += kLanes)
      total += at + lane_numbers() < size ? logarithm(load(likelihoods + at)) : Floats{};
    add_likelihood(sum_lanes(total));
  }

  void add_likelihood(double value) {
    if (value < 0 && value > -1e15)
      log_likelihood_ += static_cast<std::uint64_t>(0.5 - value * kLikelihoodPoint);
  }

  Statistics& shared_;
  std::vector<Tally> tallies_;
  std::vector<std::vector<std::int64_t>> sums_;  // per layer: width x kSums
  std::vector<std::int64_t> ungated_exposure_;
  std::int64_t scale_sum_ = 0;
  std::uint64_t log_likelihood_ = 0;  // negated
  std::vector<std::int32_t> table_columns_;
  std::vector<std::uint16_t> table_units_;
  std::vector<float> table_likelihoods_;
};

// Adds expectations given the counts, which vary less than draws would.
inline void add_averages(const RowAverages& averages, std::int64_t row, LayerState& state,
                         bool gated) {
  state.set_weights();
  float *rates = averages.rates[row], *presence = averages.presence[row];
  const auto scale = static_cast<float>(averages.scaled ? 1 / (state.rate + state.exposure) : 1);
  for (int at = 0; at < state.layer.stride; at += kLanes) {
    store(rates + at, load(rates + at) + load(state.weight + at) * scale);
    if (gated) store(presence + at, load(presence + at) + load(state.open_chance + at));
  }
  for (const int unit : state.units)
    if (state.count[unit]) presence[unit] += gated ? 1 - state.open_chance[unit] : 1;
  *averages.totals[row] += static_cast<double>(state.inputs.total);
}
