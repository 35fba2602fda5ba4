// Under the negative binomial, the token in place i of its entry is a repeat with weight i (c + E).
// A repeat that stays one changes no weight, so a run of them is passed over a vector at a time.

class RepeatRuns {
 public:
  // Given its uniform u, a repeat of weight w stays one if the units weigh at most w u / (1 - u).
  // Passing over it only saves time, so a row with few repeats does without.
  void set_limits(const LayerState& state, const float* uniforms) {
    const auto n_tokens = static_cast<int>(state.inputs.total);
    weight = static_cast<float>(state.rate + state.exposure);
    if (std::ssize(limits_) <= n_tokens + kLanes) limits_.resize(n_tokens + kLanes + 1);
    float* limits = limits_.data();
    if (4 * state.assigned() > 3 * state.inputs.total) {
      for (int at = 0; at <= n_tokens; at += kLanes) store(limits + at, Floats{});
      return;
    }
    for (int at = 0; at < n_tokens; at += kLanes) {
      const Floats uniform = load(uniforms + at);
      store(limits + at, load(&state.places[at]) * weight * uniform / (1.0f - uniform));
    }
    const std::uint16_t* tokens = state.tokens;
    for (int at = 0; at < n_tokens; ++at) limits[at] *= tokens[at] == kRepeat;
    store(limits + n_tokens, Floats{});
  }

  bool follow(int token) const { return limits_[token + 1] > 0; }

  // The last of the repeats after `token` that stay, if the units weigh no more than `most`.
  int last_staying(int token, float most) const {
    for (int staying = kLanes; staying == kLanes; token += staying)
      staying = __builtin_ctz(~mask_bits(load(&limits_[token + 1]) > std::max(0.0f, most)));
    return token;
  }

  float weight = 0;  // c + E

 private:
  std::vector<float> limits_;
};
