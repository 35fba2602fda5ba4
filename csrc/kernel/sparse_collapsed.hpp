// The collapsed kernel for the data's tokens, at a cost that follows the units that a row uses.
//
// A few units sit in slots: those that hold tokens, and those with a large empty weight. Each token
// weighs these exactly. All other units together weigh at most
//     bound = max(empty_weight over them) * sum_k Psi[m][k],
// and are looked at only if a draw lands in that bound. The result is the exact Gibbs draw.

class SparseCollapsed {
 public:
  explicit SparseCollapsed(const Layer& layer)
      : unit_(layer.stride + kLanes),
        slot_of_(layer.stride),
        count_(layer.stride + kLanes),
        shape_(layer.stride + kLanes),
        empty_(layer.stride + kLanes),
        running_(layer.stride + kLanes),
        rest_(layer.stride) {}

  void move_tokens(LayerState& state, Streams& streams) {
    const auto n_tokens = static_cast<int>(state.inputs.total);
    if (std::ssize(uniforms_) < n_tokens + kLanes) uniforms_.resize(n_tokens + kLanes);
    for (int at = 0; at < n_tokens; at += kLanes) store(&uniforms_[at], streams.vector.uniform());
    fill_slots(state);
    for (int token = 0; token < n_tokens;) {
      switch ((size_ + kLanes - 1) / kLanes) {
        case 1:
          token = move_within_slots<1>(state, token);
          break;
        case 2:
          token = move_within_slots<2>(state, token);
          break;
        case 3:
          token = move_within_slots<3>(state, token);
          break;
        case 4:
          token = move_within_slots<4>(state, token);
          break;
        default:
          token = move_within_slots<0>(state, token);
      }
      if (token < n_tokens) settle_in_bound(state, streams.scalar, token++);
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
  static constexpr float kSlotThreshold = 1;
  static constexpr int kLookAhead = 4;  // tokens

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
  template <int kVectors>
  int move_within_slots(LayerState& state, int token) {
    const int vectors = kVectors ? kVectors : (size_ + kLanes - 1) / kLanes;
    const int n_tokens = static_cast<int>(state.inputs.total), size = size_;
    const Matrix<const float> loadings = state.layer.loadings;
    const float *input_sums = state.layer.input_sums.data(), *uniforms = uniforms_.data();
    const float *shape = shape_, *empty = empty_, largest_rest = largest_rest_;
    const int *unit = unit_.data(), *slot_of = slot_of_.data();
    const std::int32_t* columns = state.token_columns;
    std::uint16_t* tokens = state.tokens;

    Floats held_counts[kVectors + 1], held_running[kVectors + 1] = {};
    Floats* count = kVectors ? held_counts : reinterpret_cast<Floats*>(&count_[0]);
    Floats* running = kVectors ? held_running : reinterpret_cast<Floats*>(&running_[0]);
    for (int part = 0; part < kVectors; ++part) count[part] = load(count_ + part * kLanes);
    for (; token < n_tokens; ++token) {
      const float* row = loadings[columns[token]];
      const float* ahead = loadings[columns[std::min(token + kLookAhead, n_tokens - 1)]];
      if (loadings.columns <= 128)
        for (int at = 0; at < loadings.columns; at += kPadding) __builtin_prefetch(ahead + at);
      else
        for (int at = 0; at < vectors * kLanes; ++at) __builtin_prefetch(ahead + unit[at]);
      const int old = slot_of[tokens[token]];
      Floats total{};
      for (int part = 0, at = 0; part < vectors; ++part, at += kLanes) {
        const Floats left = count[part] -= ones_where(at + lane_numbers() == old);
        const Floats weight = left > 0.0f ? left + load(shape + at) : load(empty + at);
        Floats added;
        running[part] = running_sums(weight * gather(row, unit + at), added);
        if (part) running[part] += total;
        total = part ? total + added : added;
      }
      const float bound = largest_rest * input_sums[columns[token]];
      const Floats cut = total * uniforms[token] + bound * uniforms[token];
      int slot = 0;
      for (int part = 0; part < vectors; ++part) slot += count_lanes(running[part] <= cut);
      if (slot >= size) break;
      for (int part = 0; part < vectors; ++part)
        count[part] += ones_where(part * kLanes + lane_numbers() == slot);
      tokens[token] = static_cast<std::uint16_t>(unit[slot]);
    }
    for (int part = 0; part < kVectors; ++part) {
      store(count_ + part * kLanes, count[part]);
      store(running_ + part * kLanes, running[part]);
    }
    return token;
  }

  // The token came here with chance bound / (slots + bound), and is due to leave the slots with
  // chance rest / (slots + rest). So it leaves with the ratio of the two, and else takes a slot.
  void settle_in_bound(LayerState& state, Stream& stream, int token) {
    const Layer& layer = state.layer;
    const std::int32_t column = state.token_columns[token];
    const double slots = running_[size_ - 1],
                 rest = dot(layer.loadings[column], rest_, layer.stride);
    const double bound = largest_rest_ * layer.input_sums[column];
    int slot = 0;
    if (stream.uniform() * bound * (slots + rest) < rest * (slots + bound)) {
      const int unit = choose_unit(layer.loadings[column], rest_, state.scratch, layer.width,
                                   layer.stride, stream.bits());
      if (slot_of_[unit] >= size_ || unit_[slot_of_[unit]] != unit) add_slot(state, unit, 0);
      slot = slot_of_[unit];
    } else {
      const auto cut = static_cast<float>(stream.uniform() * slots);
      for (int at = 0; at < size_; at += kLanes) slot += count_lanes(load(running_ + at) <= cut);
      slot = std::min(slot, size_ - 1);
    }
    store_element(count_, slot, count_[slot] + 1);
    state.tokens[token] = static_cast<std::uint16_t>(unit_[slot]);
  }

  int size_ = 0;
  std::vector<int> unit_;     // of each slot
  std::vector<int> slot_of_;  // of each unit that has one
  Buffer count_, shape_, empty_;
  Buffer running_;  // sums of the slots' weights for the current token
  Buffer rest_;     // empty weights of the units without a slot
  float largest_rest_ = 0;
  std::vector<float> uniforms_;
};
