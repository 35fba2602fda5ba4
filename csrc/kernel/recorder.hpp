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

  TallyHint hint() const { return tallies_[0].hint(); }

  Tally& tally(int level) { return tallies_[level]; }

  void add_likelihood(double value) {
    if (value < 0 && value > -1e15)
      log_likelihood_ += static_cast<std::uint64_t>(0.5 - value * kLikelihoodPoint);
  }

  // To be called once the layer has its new rate and has sent its counts up.
  void add_layer(int level, const LayerState& state, bool gated, Streams& streams) {
    if (state.tokens) add_tokens(level, state);
    if (state.batch) add_batch(state);
    const auto exposure =
        static_cast<std::int64_t>(0.5 + kFixedPoint * log_one_plus(state.exposure / state.rate));
    const double share = kFixedPoint / std::max<std::int64_t>(state.assigned(), 1);
    ungated_exposure_[level] += exposure;
    if (level == 0) {
      scale_sum_ += static_cast<std::int64_t>(0.5 + kFixedPoint * std::min(state.scale, 1e3));
      rate_sum_ += static_cast<std::int64_t>(0.5 + kFixedPoint * std::min(state.rate, 1e4));
    }
    for (int index = 0; index < state.units.size(); ++index) {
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
        sums[kRate] = level ? 0 : rate_sum_;
        if (!gated) sums[kExposure] = ungated_exposure_[level];
        for (int sum = 0; sum < kSums; ++sum) shared_.sums[level][sum][unit] += sums[sum];
      }
  }

 private:
  void add_batch(const LayerState& state) {
    BatchRow& batch = *state.batch;
    if (state.tokens) {
      std::ranges::fill(batch.tables, 0);
      for (std::int64_t token = 0; token < state.inputs.total; ++token) {
        if (state.tokens[token] == kRepeat) continue;
        ++batch.tables[state.token_columns[token]];
        batch.note_assigned(state.token_columns[token], state.tokens[token], 1);
      }
    }
    std::int64_t* by_input = shared_.by_batch[batch.number];
    std::int64_t* by_factor = by_input + state.layer.loadings.rows;
    const std::scoped_lock guard(shared_.batch_locks[batch.number % shared_.batch_locks.size()]);
    for (std::int64_t entry = 0; entry < state.inputs.size; ++entry)
      by_input[batch.inputs[entry]] += batch.tables[entry];
    for (const int unit : state.units) {
      by_factor[unit] += state.count[unit];
      for (auto cell = batch.n_factors + unit; cell < std::ssize(batch.assigned);
           cell += batch.n_factors) {
        by_factor[cell] += batch.assigned[cell];
        by_factor[unit] -= std::exchange(batch.assigned[cell], 0);
      }
    }
  }

  void add_tokens(int level, const LayerState& state) {
    const auto size = static_cast<int>(state.inputs.total);
    const float* likelihoods = state.likelihoods.data();
    const std::int32_t* inputs = state.batch ? state.batch->token_inputs : state.token_columns;
    if (state.has_repeats)
      tallies_[level].add_tokens<true>(inputs, state.tokens, size);
    else
      tallies_[level].add_tokens<false>(inputs, state.tokens, size);
    if (level > 0) return;
    Floats total{};
    for (int at = 0; at < size; at += kLanes)
      total += at + lane_numbers() < size ? logarithm(load(likelihoods + at)) : Floats{};
    add_likelihood(sum_lanes(total));
  }

  Statistics& shared_;
  std::vector<Tally> tallies_;
  std::vector<std::vector<std::int64_t>> sums_;  // per layer: width x kSums
  std::vector<std::int64_t> ungated_exposure_;
  std::int64_t scale_sum_ = 0, rate_sum_ = 0;
  std::uint64_t log_likelihood_ = 0;  // negated
};
