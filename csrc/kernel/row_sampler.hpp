// The sweep of one row. The order of its steps matters, since some integrate out what others
// condition on: docs/model.md gives the argument, and the Geweke tests check it.

template <class Link>
class RowSampler {
 public:
  explicit RowSampler(const SweepJob& job)
      : job_(job),
        entries_(*job.rows.entries),
        depth_(job.rows.depth()),
        sparse_(job.globals.layers[0]),
        scale_(job),
        climb_(job.globals.layers[0]),
        averager_(job.globals.layers[0]) {
    states_.reserve(depth_);
    for (const Layer& layer : job.globals.layers) states_.emplace_back(layer);
    states_[0].has_repeats = entries_.has_repeats;
    LayerState& top = states_.back();
    std::copy_n(Link::top_drive(job.globals), top.layer.width, &top.drive[0]);
    if (depth_ > 1) Link::set_prior(fixed_rate(top));  // the same for every row
    if (job.statistics) recorder_.emplace(*job.statistics);
  }

  void advance(const RowEntries::Range& task) {
    task_end_ = task.end;
    for (auto row = task.begin; row < task.end; ++row) advance(row);
  }

  void advance(std::int64_t row) {
    const Plan& plan = job_.plan;
    Streams streams(Stream(plan.key, entries_.keys[row]));
    load_row(row);
    const std::int64_t sweeps = std::int64_t{plan.ungated} + plan.exact;
    for (std::int64_t sweep = 0; sweep < sweeps; ++sweep) {
      recording_ = sweep >= sweeps - plan.recorded;
      if (sweep >= plan.ungated) {
        go_down(streams);
        go_up(streams, row);
      } else {
        if (sweep == 0 && plan.start >= Start::likeliest)
          climb(streams);
        else
          pass_ungated(0, streams, plan.restarts() && sweep == 0, counting());
        if (recording_ || sweep == plan.ungated - 1)
          start_upper_layers(streams);
        else if (entries_.has_repeats)
          scale_.guess(states_[0], 0);
      }
    }
    save_row(row);
  }

  void finish() {
    if (recorder_) recorder_->flush(Link::kGated);
  }

 private:
  // An upper layer with more tokens than this is only split, not moved token by token.
  static constexpr std::int64_t kMaxUpperTokens = 1 << 14;
  static constexpr int kUpperStartPasses = 2;
  // The split alone is exact. A collapsed pass after it helps new rows most, so under the
  // Bernoulli link, where it is a tenth of a sweep, the others have fewer.
  static constexpr int kSettledPassEvery = 4;

  static LayerState& fixed_rate(LayerState& state) {
    if (state.layer.fixed_rate > 0) state.rate = state.layer.fixed_rate;
    return state;
  }

  // A training row, which is swept hundreds of times, one sweep a call.
  bool is_settled() const { return job_.statistics && job_.plan.ungated == 0; }

  bool counting() const { return recording_ && recorder_; }

  void split(int level, Streams& streams, bool counted, bool whole = false) {
    LayerState& state = states_[level];
    const double log_likelihood = splitter_.split(state, entries_, streams, whole,
                                                  counted ? &recorder_->tally(level) : nullptr);
    if (counted && level == 0) recorder_->add_likelihood(log_likelihood);
  }

  void move_data_tokens(Streams& streams) {
    LayerState& first = states_[0];
    if (first.has_repeats && counting()) std::fill_n(&first.likelihoods[0], first.inputs.total, 1);
    const TallyHint tally = counting() && !first.batch ? recorder_->hint() : TallyHint{};
    if (first.layer.stride <= kNarrowLayer)
      narrow_.move_tokens(first, streams, tally);
    else
      sparse_.move_tokens(first, streams, tally);
  }

  void assign(int level, Streams& streams) {
    LayerState& state = states_[level];
    if (!state.tokens) {
      if (level == 0) Link::draw_theta(state, streams);
      split(level, streams, counting());
    } else if (level == 0) {
      move_data_tokens(streams);
    } else {
      split_tokens(state, streams);
      if (!Link::kGated || !is_settled() || streams.scalar.bits() % kSettledPassEvery == 0)
        move_tokens<true>(state, streams.scalar);
    }
  }

  // Draws theta of the upper layers, and from it the prior of each layer below.
  void go_down(Streams& streams) {
    for (int level = 1; level < depth_; ++level)
      states_[level].exposure = Link::exposure_above(states_[level - 1]);
    if (depth_ == 1 || top_prior_stale_) Link::set_prior(states_.back());
    top_prior_stale_ = false;
    for (int level = depth_ - 1; level > 0; --level) {
      LayerState& state = states_[level];
      Link::draw_theta(state, streams);
      if (state.layer.fixed_rate == 0)
        draw_rate(state, streams.scalar, Link::prior_mass(state),
                  sum(state.theta, state.layer.stride), 1);
      set_drive(states_[level - 1], state);
      Link::set_prior(states_[level - 1]);
    }
  }

  // Gives each layer's inputs to its factors, which then send counts to the layer above.
  void go_up(Streams& streams, std::int64_t row) {
    for (int level = 0; level < depth_; ++level) {
      LayerState& state = states_[level];
      if (level > 0) {
        keep_background(states_[level - 1], streams.scalar);
        receive(level);
      }
      assign(level, streams);
      if (recording_ && job_.averages && job_.averages->layer == level)
        averager_.add(*job_.averages, row, state, Link::kGated);

      Link::draw_gates(state, streams);
      if (level == 0) scale_.draw(state, streams.scalar, Link::prior_mass(state));
      std::int64_t* sent = state.sent_counts.data();
      for (const int unit : state.units) *sent++ = Link::draw_sent(state, streams, unit);
      if (counting()) recorder_->add_layer(level, state, Link::kGated, streams);
    }
  }

  // lambda = background + Psi' theta'. Memory streams best a few long rows at a time.
  static void set_drive(LayerState& state, const LayerState& above) {
    const int stride = state.layer.stride, size = above.drawn.size();
    float* drive = state.drive;
    if (state.layer.background.empty())
      std::fill_n(drive, stride, 0);
    else
      std::copy_n(state.layer.background.data(), stride, drive);
    int done = 0;
    const auto add = [&]<int kRows>() {
      for (; done + kRows <= size; done += kRows) {
        const float* rows[kRows];
        float theta[kRows];
        for (int row = 0; row < kRows; ++row) {
          rows[row] = above.layer.by_factor[above.drawn[done + row]];
          theta[row] = above.theta[above.drawn[done + row]];
        }
        for (int at = 0; at < stride; at += kLanes) {
          Floats total = load(drive + at);
          for (int row = 0; row < kRows; ++row) total += theta[row] * load(rows[row] + at);
          store(drive + at, total);
        }
      }
    };
    add.template operator()<4>();
    add.template operator()<1>();
  }

  // Takes the background's part out of what a layer sends up.
  static void keep_background(LayerState& state, Stream& stream) {
    if (state.layer.background.empty()) return;
    for (int index = 0; index < state.units.size(); ++index) {
      const int unit = state.units[index];
      const float own = state.layer.background[unit], drive = state.drive[unit];
      std::int64_t& sent = state.sent_counts[index];
      sent -= sent == 1 ? stream.uniform() * drive < own
                        : draw_binomial(stream, sent, drive > own ? own / drive : 1);
    }
  }

  // Makes what the layer below sent this layer's inputs.
  void receive(int level) {
    LayerState &state = states_[level], &below = states_[level - 1];
    const std::int64_t *sent = below.sent_counts.data(), size = below.units.size();
    const std::int64_t total = std::accumulate(sent, sent + size, std::int64_t{0});
    state.inputs = {below.units.begin(), sent, size, total};
    state.exposure = Link::exposure_above(below);
    state.tokens = nullptr;
    if (total <= kMaxUpperTokens) state.list_tokens();
  }

  // A pass with every unit on, under the layer's start weights.
  void pass_ungated(int level, Streams& streams, bool fresh, bool counted) {
    LayerState& state = states_[level];
    set_ungated_prior(state, state.layer.start_weight.data());
    if (fresh) state.clear_counts();
    if (!state.tokens) {
      draw_all_theta(state, streams);
      if (fresh) std::copy_n(state.shape, state.layer.stride, &state.theta[0]);
      split(level, streams, counted, fresh);
    } else if (fresh) {
      move_tokens<false>(state, streams.scalar);
    } else if (level == 0) {
      move_data_tokens(streams);
    } else {
      move_tokens<true>(state, streams.scalar);
    }
  }

  void climb(Streams& streams) {
    LayerState& first = states_[0];
    set_ungated_prior(first, first.layer.start_weight.data());
    climb_.run(first, entries_, scale_, streams.scalar, Link::kGated,
               job_.plan.start == Start::drawn);
    if (first.tokens) return RowClimb::place_tokens(first, streams.scalar);
    const auto scale = static_cast<float>(1 / (first.rate + first.exposure));
    for (int at = 0; at < first.layer.stride; at += kLanes)
      store(first.theta + at, larger(load(first.weight + at) * scale, load(first.floor + at)));
    list_all_drawn(first);
    split(0, streams, counting());
  }

  // Builds the layers above from nothing, so that only units which receive a count are on.
  void start_upper_layers(Streams& streams) {
    for (int level = 0; level < depth_; ++level) {
      LayerState& state = states_[level];
      if (level > 0) {
        if (state.layer.is_idle && !job_.plan.exact) break;
        receive(level);
        for (int pass = 0; pass < kUpperStartPasses; ++pass)
          pass_ungated(level, streams, pass == 0, pass == kUpperStartPasses - 1 && counting());
      }
      std::int64_t* sent = state.sent_counts.data();
      for (const int unit : state.units)
        *sent++ = Link::kGated ? 1 : Link::draw_sent(state, streams, unit);
      if (Link::kGated) state.shape = state.layer.dispersion.data();
      if (level == 0)
        scale_.guess(state, Link::prior_mass(state));
      else if (state.layer.fixed_rate == 0)
        state.rate = (1 + Link::prior_mass(state)) / (1 + state.inputs.total / state.exposure);
      if (counting()) recorder_->add_layer(level, state, Link::kGated, streams);
    }
    top_prior_stale_ = true;
  }

  void load_row(std::int64_t row) {
    Rows& rows = job_.rows;
    LayerState& first = states_[0];
    const std::int64_t begin = entries_.offsets[row], end = entries_.offsets[row + 1];
    const std::int64_t n_tokens = entries_.token_offsets[row + 1] - entries_.token_offsets[row];
    first.inputs = {entries_.columns.data() + begin, entries_.counts.data() + begin, end - begin,
                    n_tokens};
    if (!n_tokens)
      for (auto entry = begin; entry < end; ++entry) first.inputs.total += entries_.counts[entry];
    first.tokens = n_tokens ? rows.tokens.data() + entries_.token_offsets[row] : nullptr;
    first.token_columns = entries_.token_columns.data() + entries_.token_offsets[row];
    if (std::ssize(first.likelihoods) < n_tokens + kLanes)
      first.likelihoods.resize(n_tokens + kLanes, 1);
    scale_.load(entries_.totals[row]);
    if (entries_.has_repeats && n_tokens) list_places();
    if (!entries_.batches.empty())
      batch_.apply(first, entries_, job_.globals.batches, entries_.batches[row]);

    prefetch_row(row + 1);
    const bool fresh = job_.plan.restarts();
    const double* scales = &rows.scales[row * (depth_ + 1)];
    first.exposure = 1 + scales[depth_];
    for (int level = 0; level < depth_; ++level) {
      states_[level].clear_counts();
      states_[level].rate = fresh ? 1 : scales[level];
      if (fresh && level == 0) scale_.start(first);
      fixed_rate(states_[level]);
    }
    if (fresh) return;
    if (n_tokens) first.count_tokens();
    for (const Holding& held : rows.holdings[row])
      if (held.unit < states_[held.layer].layer.width)
        states_[held.layer].add_count(held.unit, held.count);
    for (LayerState& state : states_) state.marked.list(state.units);
  }

  void list_places() {
    LayerState& first = states_[0];
    if (std::ssize(first.places) < first.inputs.total + kLanes)
      first.places.resize(first.inputs.total + kLanes);
    float* next = first.places.data();
    const Inputs inputs = first.inputs;
    for (std::int64_t entry = 0; entry < inputs.size; next += inputs.counts[entry++]) {
      constexpr float kFirst[] = {0, 1, 2, 3};
      std::memcpy(next, kFirst, sizeof kFirst);
      for (int at = std::size(kFirst); at < inputs.counts[entry]; at += kLanes)
        store(next + at, to_floats(at + lane_numbers()));
    }
    if (entries_.likelihoods.size() > 1)
      for (std::int64_t token = 0; token < inputs.total; ++token)
        first.places[token] *= entries_.may_repeat(first.token_columns[token]);
  }

  // Inlined by force: GCC drops a call that has no effect but to prefetch.
  [[gnu::always_inline]] void prefetch_row(std::int64_t row) const {
    const Rows& rows = job_.rows;
    if (row >= task_end_) return;
    const auto fetch = [](const void* start, int lines) __attribute__((always_inline)) {
      for (int line = 0; line < lines; ++line)
        __builtin_prefetch(
            reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(start) + 64 * line));
    };
    fetch(rows.holdings[row].data(), 4);
    fetch(entries_.token_columns.data() + entries_.token_offsets[row], 6);
    fetch(&rows.holdings[row], 2);
    fetch(&rows.scales[row * (depth_ + 1)], 2);
    fetch(rows.tokens.data() + entries_.token_offsets[row], 3);
  }

  void save_row(std::int64_t row) {
    auto& holdings = job_.rows.holdings[row];
    double* scales = &job_.rows.scales[row * (depth_ + 1)];
    holdings.clear();
    for (int level = 0; level < depth_; ++level) {
      const LayerState& state = states_[level];
      scales[level] = state.rate;
      if (level == 0 && state.tokens) continue;
      for (const int unit : state.units) holdings.push_back({level, unit, state.count[unit]});
    }
    scales[depth_] = states_[0].exposure - 1;
  }

  const SweepJob& job_;
  const RowEntries& entries_;
  int depth_;
  NarrowCollapsed narrow_;
  SparseCollapsed sparse_;
  CountSplitter splitter_;
  RowScale scale_;
  RowClimb climb_;
  BatchTopics batch_;
  RowAverager averager_;
  std::vector<LayerState> states_;
  std::optional<StatisticsRecorder> recorder_;
  std::int64_t task_end_ = 0;  // later rows may be in another thread's hands
  bool recording_ = false;
  bool top_prior_stale_ = false;
};

template <class Link>
void advance_rows_with(const SweepJob& job, TaskQueue& queue) {
  RowSampler<Link> sampler(job);
  for (std::int64_t task; queue.take(task);) sampler.advance(job.rows.entries->tasks[task]);
  sampler.finish();
}

inline void advance_rows(const SweepJob& job, TaskQueue& queue) {
  if (job.globals.link == Link::gamma)
    advance_rows_with<GammaLink>(job, queue);
  else
    advance_rows_with<BernoulliLink>(job, queue);
}
