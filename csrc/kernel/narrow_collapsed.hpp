// The collapsed kernel for the data's tokens, in a layer narrow enough to weigh every unit.
//
// A token would have to wait for the one before it. So it weighs the units without that one, whose
// unit then enters as one more choice, with the weight that it has gained. Two tokens are under way
// at once, nothing branches on a draw, and the result is the exact Gibbs draw.

class NarrowCollapsed {
 public:
  void move_tokens(LayerState& state, Streams& streams, TallyHint tally) {
    const int stride = state.layer.stride, n_tokens = static_cast<int>(state.inputs.total);
    const int size = padded(n_tokens);
    if (std::ssize(uniforms_) < 2 * size) uniforms_.resize(2 * size);
    streams.vector.fill(uniforms_.data(), 2 * size);
    for (int at = 0; at < stride; at += kLanes) store(count_ + at, Floats{});
    for (const int unit : state.units) count_[unit] = static_cast<float>(state.count[unit]);
    for (int at = 0; at < stride; at += kLanes) {
      store(shape_ + at, load(state.shape + at));
      store(empty_ + at, load(state.empty_weight + at));
      set_weights(at, load(count_ + at));
    }
    count_[stride] = -1e30f;  // a spare unit, which never has a weight, stands for "repeat"
    if (state.has_repeats) runs_.set_limits(state, uniforms_.data());

    static constexpr auto kMovers = []<int... kAt>(std::integer_sequence<int, kAt...>) {
      return std::array{&NarrowCollapsed::move_all<(kAt / 2 + 1) * kPadding, kAt % 2 == 1>...};
    }(std::make_integer_sequence<int, 2 * kNarrowLayer / kPadding>());
    (this->*kMovers[2 * (stride / kPadding - 1) + state.has_repeats])(state, size, tally);

    for (const int unit : state.units) state.count[unit] = 0;
    state.marked.clear();
    for (int at = 0; at < stride; at += kLanes)
      state.marked.insert_lanes(at, mask_bits(load(count_ + at) > 0.0f));
    state.marked.list(state.units);
    for (const int unit : state.units) state.count[unit] = static_cast<std::int64_t>(count_[unit]);
  }

 private:
  static constexpr int kLookAhead = 5;  // tokens

  void set_weights(unsigned at, Floats count) {
    store(weight_ + at, count > 0.0f ? count + load(shape_ + at) : load(empty_ + at));
  }

  // By whole vectors: a later vector load would stall on a scalar store.
  template <int kChange>
  void change(unsigned unit) {
    const unsigned at = unit / kLanes * kLanes;
    const Floats count = load(count_ + at) + float{kChange} * one_in_lane(unit % kLanes);
    store(count_ + at, count);
    set_weights(at, count);
  }

  // Unit k sits in lane k % kLanes. One uniform picks the lane, and another a unit in every lane.
  template <int kStride, bool kRepeats>
  [[gnu::flatten]] void move_all(LayerState& state, int size, TallyHint tally) {
    constexpr int kVectors = kStride / kLanes, kHalf = (kVectors + 1) / 2;
    const int n_tokens = static_cast<int>(state.inputs.total), last_unit = state.layer.width - 1;
    const float *table = state.loadings.data, *places = state.places.data();
    const float *across = uniforms_.data(), *along = across + size;
    const float repeat_weight = runs_.weight;
    const std::int32_t* columns = state.token_columns;
    std::uint16_t* tokens = state.tokens;
    float* likelihoods = state.likelihoods.data();
    int waiting = kStride, waiting_unit = 0;  // the last token's choice, and a real unit for it
    for (int token = 0; token < n_tokens; ++token) {
      change<-1>(kRepeats ? std::min<int>(tokens[token], kStride) : tokens[token]);
      const std::int64_t ahead = columns[std::min(token + kLookAhead, n_tokens - 1)];
      for (int at = 0; at < kStride; at += kPadding)
        __builtin_prefetch(table + ahead * kStride + at);

      const std::int64_t column = columns[token];
      const float* row = table + column * kStride;
      Floats lower[kHalf], upper[kHalf], low{}, high{};
      for (int part = 0, at = 0; part < kHalf; ++part, at += kLanes) {
        const int far = at + kHalf * kLanes;
        lower[part] = low += load(row + at) * load(weight_ + at);
        if (far < kStride) high += load(row + far) * load(weight_ + far);
        upper[part] = high;
      }
      const Floats within = (low + high) * along[token];
      const Floats left = low <= within ? within - low : within;
      Ints picked = low <= within ? lane_numbers() + kHalf * kLanes : lane_numbers();
      for (int part = 0; part < kHalf - 1; ++part)
        picked = (low <= within ? upper[part] : lower[part]) <= left ? picked + kLanes : picked;
      int choices[kLanes + 1];
      std::memcpy(choices, &picked, sizeof picked);
      Floats total;
      const Floats lane_ends = running_sums(low + high, total);

      const float before = weight_[waiting];
      change<1>(waiting);
      choices[kLanes] = waiting;
      const float units = total[0] + (weight_[waiting] - before) * row[waiting_unit];
      const float repeat = kRepeats ? places[token] * repeat_weight : 0;
      const float cut = (kRepeats ? units + repeat : units) * across[token];
      const bool repeats = kRepeats && (repeat > 0) & (cut >= units);
      waiting_unit = std::min(choices[count_at_most(lane_ends, broadcast(cut))], last_unit);
      waiting = waiting_unit + ((kStride - waiting_unit) & -int{repeats});
      tokens[token] = static_cast<std::uint16_t>(waiting_unit | -int{repeats});
      likelihoods[token] = std::max<float>(row[waiting_unit], repeats);
      tally.prefetch(column, waiting_unit);
      if (kRepeats && runs_.follow(token))
        token = runs_.last_staying(token, units + row[waiting_unit] * (1 + shape_[waiting_unit]));
    }
    change<1>(waiting);
  }

  alignas(64) float count_[kNarrowLayer + kPadding] = {}, weight_[kNarrowLayer + kPadding] = {};
  alignas(64) float shape_[kNarrowLayer + kPadding] = {}, empty_[kNarrowLayer + kPadding] = {};
  std::vector<float> uniforms_;
  RepeatRuns runs_;
};
