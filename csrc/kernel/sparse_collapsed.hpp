// The collapsed kernel for the data's tokens in a wide layer. Its cost follows a row's own units.
//
// A few units sit in slots: those that hold tokens, and those with a large empty weight. Each token
// weighs these exactly. All other units together weigh at most
//     bound = max(empty_weight over them) * sum_k Psi[m][k],
// and are looked at only if a draw lands in that bound. The result is the exact Gibbs draw.

class SparseCollapsed {
 public:
  explicit SparseCollapsed(const Layer& layer)
      : unit_(layer.stride + kLanes),
        slot_of_(layer.stride + 1, 0),
        count_(layer.stride + kLanes),
        shape_(layer.stride + kLanes),
        empty_(layer.stride + kLanes),
        running_(layer.stride + kLanes),
        loading_(layer.stride + kLanes),
        rest_(layer.stride) {
    slot_of_.back() = -1;  // of a repeat
  }

  void move_tokens(LayerState& state, Streams& streams, TallyHint tally) {
    const auto n_tokens = static_cast<int>(state.inputs.total);
    if (std::ssize(uniforms_) < n_tokens + kLanes) uniforms_.resize(n_tokens + kLanes);
    streams.vector.fill(uniforms_.data(), n_tokens);
    fill_slots(state);
    tally_ = tally;
    if (state.has_repeats) {
      runs_.set_limits(state, uniforms_.data());
      move_all<true>(state, streams.scalar);
    } else {
      move_all<false>(state, streams.scalar);
    }
    state.marked.clear();
    for (int slot = 0; slot < size_; ++slot) {
      state.count[unit_[slot]] = static_cast<std::int64_t>(count_[slot]);
      state.marked.insert_lanes(unit_[slot], count_[slot] > 0);
    }
    state.marked.list(state.units);
  }

 private:
  // A unit gets a slot if its empty weight exceeds this multiple of the row's mean weight. The
  // value trades the number of slots against draws that land in the bound; any value is exact.
  static constexpr float kSlotThreshold = 0.5;
  static constexpr int kLookAhead = 4;  // tokens

  template <bool kRepeats>
  void move_all(LayerState& state, Stream& stream) {
    static constexpr auto kMovers = []<int... kVectors>(std::integer_sequence<int, kVectors...>) {
      return std::array{&SparseCollapsed::move_within_slots<kVectors, kRepeats>...};
    }(std::make_integer_sequence<int, 7>());
    for (int token = 0, n_tokens = static_cast<int>(state.inputs.total); token < n_tokens;) {
      const std::size_t vectors = (size_ + kLanes - 1) / kLanes;
      token = (this->*kMovers[vectors < kMovers.size() ? vectors : 0])(state, token);
      if (token < n_tokens) settle_in_bound(state, stream, token++);
    }
  }

  void add_slot(const LayerState& state, int unit, float count) {
    if (size_ % kLanes == 0) {
      store(count_ + size_, Floats{});
      store(empty_ + size_, Floats{});
      std::fill_n(&unit_[size_], kLanes, unit);
    }
    unit_[size_] = unit;
    slot_of_[unit] = size_;
    count_[size_] = count;
    shape_[size_] = state.shape[unit];
    empty_[size_] = state.empty_weight[unit];
    rest_[unit] = 0;
    ++size_;
  }

  void fill_slots(const LayerState& state) {
    const int stride = state.layer.stride;
    std::copy_n(&state.empty_weight[0], stride, &rest_[0]);
    size_ = 0;
    auto mass = static_cast<float>(state.inputs.total);
    for (const int unit : state.units) {
      if (!state.count[unit]) continue;
      add_slot(state, unit, static_cast<float>(state.count[unit]));
      mass += state.shape[unit];
    }
    const float threshold = kSlotThreshold * mass / state.layer.width;
    Floats largest{};
    for (int at = 0; at < stride; at += kLanes) {
      const Floats weight = load(rest_ + at);
      const Ints heavy = weight > threshold;
      largest = larger(largest, heavy ? Floats{} : weight);
      for (unsigned lanes = mask_bits(heavy); lanes; lanes &= lanes - 1)
        add_slot(state, at + __builtin_ctz(lanes), 0);
    }
    largest_rest_ = 0;
    for (int lane = 0; lane < kLanes; ++lane)
      largest_rest_ = std::max(largest_rest_, largest[lane]);
  }

  // Moves tokens until one lands in the bound, and returns that one, taken out of its slot.
  // With a fixed number of vectors, the slots stay in registers; 0 stands for any number.
  // Weights are summed down each lane first, so that only one sum runs across the lanes.
  template <int kVectors, bool kRepeats>
  [[gnu::flatten]] int move_within_slots(LayerState& state, int token) {
    const int vectors = kVectors ? kVectors : (size_ + kLanes - 1) / kLanes;
    const int n_tokens = static_cast<int>(state.inputs.total), size = size_;
    const Matrix<const float> loadings = state.loadings;
    const float *input_sums = state.input_sums, *uniforms = uniforms_.data();
    const float *shape = shape_, *empty = empty_, largest_rest = largest_rest_;
    const int *unit = unit_.data(), *slot_of = slot_of_.data();
    const std::int32_t* columns = state.token_columns;
    std::uint16_t* tokens = state.tokens;
    float* likelihoods = state.likelihoods.data();
    const float* places = state.places.data();
    const float repeat_weight = runs_.weight;
    const TallyHint tally = tally_;
    const int no_unit = state.layer.stride;

    Floats held_counts[kVectors + 1], held_running[kVectors + 1], held_loadings[kVectors + 1] = {};
    Floats* count = kVectors ? held_counts : reinterpret_cast<Floats*>(&count_[0]);
    Floats* running = kVectors ? held_running : reinterpret_cast<Floats*>(&running_[0]);
    Floats* loading = kVectors ? held_loadings : reinterpret_cast<Floats*>(&loading_[0]);
    for (int part = 0; part < kVectors; ++part) count[part] = load(count_ + part * kLanes);
    for (std::int32_t last = -1; token < n_tokens; last = columns[token++]) {
      const std::int32_t column = columns[token];
      const float* row = loadings[column];
      if (kVectors == 1 || kVectors == 2 || column != last)
        for (int part = 0; part < vectors; ++part)
          loading[part] = gather(row, unit + part * kLanes);
      const float* ahead = loadings[columns[std::min(token + kLookAhead, n_tokens - 1)]];
      for (int at = 0; at < size; ++at) __builtin_prefetch(ahead + unit[at]);

      const int old = slot_of[kRepeats ? std::min<int>(tokens[token], no_unit) : tokens[token]];
      for (int part = 0, at = 0; part < vectors; ++part, at += kLanes) {
        const Floats left = count[part] -= ones_where(at + lane_numbers() == old);
        const Floats weight = left > 0.0f ? left + load(shape + at) : load(empty + at);
        running[part] = part ? running[part - 1] + weight * loading[part] : weight * loading[0];
      }
      Floats total;
      const Floats lane_ends = running_sums(running[vectors - 1], total);
      const float bound = largest_rest * input_sums[column];
      const float repeat = kRepeats ? places[token] * repeat_weight : 0;
      const Floats cut =
          total * uniforms[token] + (kRepeats ? bound + repeat : bound) * uniforms[token];
      const int lane = count_at_most(lane_ends, cut);
      const Floats within = cut - (lane_ends - running[vectors - 1]);
      Ints slots = lane_numbers();  // in each lane, the slot that the cut would fall on
      for (int part = 0; part < vectors - 1; ++part) slots += (running[part] <= within) & kLanes;
      const bool repeats =
          kRepeats && (repeat > 0) & (lane == kLanes) & (cut[0] >= total[0] + bound);
      const int slot = kVectors == 1 ? lane % kLanes : slots[lane % kLanes];
      if (((lane == kLanes) | (slot >= size)) > repeats) break;
      const Ints chosen = lane_numbers() == lane;
      for (int part = 0; part < vectors; ++part)
        count[part] +=
            ones_where(kVectors == 1 ? chosen : chosen & (slots == part * kLanes + lane_numbers()));
      tokens[token] = static_cast<std::uint16_t>(unit[slot] | -int{repeats});
      likelihoods[token] = std::max<float>(row[unit[slot]], repeats);
      tally.prefetch(column, unit[slot]);
      if (kRepeats && runs_.follow(token))
        token = runs_.last_staying(token, total[0] + bound + row[unit[slot]] * (1 + shape[slot]));
    }
    for (int part = 0; part < kVectors; ++part) store(count_ + part * kLanes, count[part]);
    return token;
  }

  // Fills `running_` with the sums of the slots' weights, in their own order.
  float sum_slots(const float* row) {
    Floats total{};
    for (int at = 0; at < size_; at += kLanes) {
      const Floats count = load(count_ + at);
      const Floats weight = count > 0.0f ? count + load(shape_ + at) : load(empty_ + at);
      Floats added;
      store(running_ + at, total + running_sums(weight * gather(row, &unit_[at]), added));
      total += added;
    }
    return total[0];
  }

  // The token came here with chance bound / (slots + bound), and is due to leave the slots with
  // chance rest / (slots + rest). So it leaves with the ratio of the two, and else takes a slot.
  // Being a repeat counts as one more slot.
  void settle_in_bound(LayerState& state, Stream& stream, int token) {
    const Layer& layer = state.layer;
    const std::int32_t column = state.token_columns[token];
    const float* row = state.loadings[column];
    const double repeat = state.has_repeats ? state.places[token] * runs_.weight : 0;
    const double slots = sum_slots(row) + repeat, rest = dot(row, rest_, layer.stride);
    const double bound = largest_rest_ * state.input_sums[column];
    int slot = 0;
    if (stream.uniform() * bound * (slots + rest) < rest * (slots + bound)) {
      const int unit =
          choose_unit(row, rest_, state.scratch, layer.width, layer.stride, stream.bits());
      if (slot_of_[unit] >= size_ || unit_[slot_of_[unit]] != unit) add_slot(state, unit, 0);
      slot = slot_of_[unit];
    } else {
      const auto cut = static_cast<float>(stream.uniform() * slots - repeat);
      if (cut < 0 && repeat > 0) {
        state.tokens[token] = kRepeat;
        return;
      }
      for (int at = 0; at < size_; at += kLanes) slot += count_lanes(load(running_ + at) <= cut);
      slot = std::min(slot, size_ - 1);
    }
    store_element(count_, slot, count_[slot] + 1);
    state.tokens[token] = static_cast<std::uint16_t>(unit_[slot]);
    state.likelihoods[token] = row[unit_[slot]];
  }

  int size_ = 0;
  std::vector<int> unit_;     // of each slot
  std::vector<int> slot_of_;  // of each unit that has one
  Buffer count_, shape_, empty_;
  Buffer running_;  // sums of the slots' weights for the current token
  Buffer loading_;  // of the current token's column
  Buffer rest_;     // empty weights of the units without a slot
  float largest_rest_ = 0;
  std::vector<float> uniforms_;
  RepeatRuns runs_;
  TallyHint tally_;
};
