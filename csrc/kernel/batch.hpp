// A batch's topics, Psi[m][k] beta[b][m] / Z[b][block of m][k]. They are made row by row, and only
// for the row's entries, so neither time nor memory grows with the number of batches.

class BatchTopics {
 public:
  // Points a loaded row's state to its own table.
  void apply(LayerState& state, const RowEntries& rows, const Batches& batches,
             std::int32_t number) {
    const Layer& layer = state.layer;
    const Inputs inputs = state.inputs;
    if (inputs.size >= std::ssize(entries_)) {
      entries_.resize(2 * inputs.size + kLanes);
      std::iota(entries_.begin(), entries_.end(), 0);
      table_ = Buffer(entries_.size() * layer.stride);
      input_sums_.resize(entries_.size());
    }
    const std::int64_t n_blocks = std::ssize(rows.likelihoods);
    const float* multipliers = batches.multipliers[number];
    row_.blocks.resize(inputs.size);
    row_.tables.resize(inputs.size);
    for (std::int64_t entry = 0; entry < inputs.size; ++entry) {
      const std::int32_t input = inputs.columns[entry];
      row_.blocks[entry] = rows.block_of[input];
      row_.tables[entry] = state.has_repeats && rows.may_repeat(input) ? 1 : inputs.counts[entry];
      const float* shared = layer.loadings[input];
      const float* scales = batches.scales[number * n_blocks + row_.blocks[entry]];
      const float multiplier = multipliers[input];
      float* weights = table_ + entry * layer.stride;
      for (int at = 0; at < layer.stride; at += kLanes)
        store(weights + at, larger(load(shared + at) * load(scales + at) * multiplier,
                                   load(state.floor + at) * (kLoadingFloor / kWeightFloor)));
      if (layer.stride > kNarrowLayer) input_sums_[entry] = sum(weights, layer.stride);
    }
    row_.n_factors = layer.n_factors;
    row_.assigned.resize(n_blocks * layer.n_factors);
    row_.number = number;
    row_.inputs = inputs.columns;
    row_.token_inputs = state.token_columns;
    token_entries_.resize(state.tokens ? inputs.total : 0);
    std::int32_t* next = token_entries_.data();
    for (std::int32_t entry = 0; state.tokens && entry < inputs.size; ++entry)
      next = std::fill_n(next, inputs.counts[entry], entry);
    state.loadings = {table_, inputs.size, layer.stride};
    state.input_sums = input_sums_.data();
    state.inputs.columns = entries_.data();
    state.token_columns = token_entries_.data();
    state.batch = &row_;
  }

 private:
  BatchRow row_;
  Buffer table_{0};
  std::vector<float> input_sums_;
  std::vector<std::int32_t> entries_, token_entries_;
};
