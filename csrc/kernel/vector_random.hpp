// Random draws, a vector at a time.

// One xoshiro128++ generator (Blackman and Vigna 2021) in each lane.
class VectorStream {
 public:
  // Each word is a keyed hash of the lane's number, by MurmurHash3's finaliser.
  explicit VectorStream(Stream& seeds) {
    for (Words& word : state_) {
      const std::uint64_t key = seeds.bits();
      word = (Words)lane_numbers() * static_cast<std::uint32_t>(key >> 32 | 1) +
             static_cast<std::uint32_t>(key);
      word = (word ^ word >> 16) * 0x85ebca6bu;
      word = (word ^ word >> 13) * 0xc2b2ae35u;
      word ^= word >> 16;
    }
  }

  // Strictly between 0 and 1, and finest near 0.
  [[gnu::always_inline]] Floats uniform() {
    const Words bits = rotate(state_[0] + state_[3], 7) + state_[0];
    const Words shifted = state_[1] << 9;
    state_[2] ^= state_[0];
    state_[3] ^= state_[1];
    state_[1] ^= state_[2];
    state_[0] ^= state_[3];
    state_[2] ^= shifted;
    state_[3] = rotate(state_[3], 11);
    return smaller(to_floats((Ints)(bits >> 1 | 1)) * 0x1p-31f, broadcast(1 - 0x1p-24f));
  }

  void fill(float* out, int size) {
    VectorStream own = *this;  // a local copy stays in registers
    for (int at = 0; at < size; at += kLanes) store(out + at, own.uniform());
    *this = own;
  }

 private:
  static Words rotate(Words value, int bits) { return value << bits | value >> (32 - bits); }
  Words state_[4];
};

struct Streams {
  explicit Streams(Stream stream) : scalar(stream), vector(scalar) {}
  Stream scalar;
  VectorStream vector;
};

// The mass of the envelope below, 1 + shape / e.
template <class Shape>
Shape envelope_mass(Shape shape) {
  return 1.0f + shape * 0.367879441f;
}

// exp(-value) for a value up to 1, as the fourth power of a short series.
inline Floats head_acceptance(Floats value) {
  const Floats root = 1.0f - small_one_minus_exp(0.25f * value);
  return (root * root) * (root * root);
}

// One round of Ahrens and Dieter's (1974) rejection sampler for Gamma(shape <= 1, 1), whose
// envelope is x^(shape - 1) up to 1 and exp(-x) beyond. Returns the lanes that it rejects.
inline unsigned try_small_gamma(VectorStream& stream, Floats shape, Floats& value) {
  const Floats envelope = envelope_mass(shape);
  const Floats uniform = stream.uniform();
  const Floats place = envelope - envelope * uniform;
  const Ints in_tail = place > 1.0f;
  if (!mask_bits(in_tail)) {  // the usual case at small shapes
    value = exponential(logarithm(place) * (1.0f / shape));
    return mask_bits(stream.uniform() > head_acceptance(value));
  }
  const Floats log_place = logarithm(in_tail ? envelope * uniform / shape : place);
  value = in_tail ? -log_place : exponential(log_place / shape);
  const Floats log_chance = in_tail ? (shape - 1.0f) * logarithm(value) : -value;
  return mask_bits(stream.uniform() > exponential(log_chance));
}

// The same sampler for many draws of one shape. It works on a batch in short passes, so that the
// steps of many candidates overlap.
class SmallGammas {
 public:
  SmallGammas(VectorStream stream, float shape, int most)
      : stream_(stream), shape_(shape), ready_(most + kBatch) {}

  // Valid until the next call.
  const float* take(int size) {
    if (end_ - begin_ < size) {
      std::memmove(ready_, ready_ + begin_, (end_ - begin_) * sizeof(float));
      for (end_ -= std::exchange(begin_, 0); end_ < size;) end_ += draw_batch(ready_ + end_);
    }
    return ready_ + std::exchange(begin_, begin_ + size);
  }

 private:
  static constexpr int kBatch = 256;

  int draw_batch(float* out) {
    VectorStream stream = stream_;  // a local copy stays in registers
    const float shape = shape_, envelope = envelope_mass(shape), power = 1 / shape;
    Floats candidates[kBatch / kLanes];
    for (Floats& value : candidates) value = logarithm(envelope * stream.uniform()) * power;
    for (Floats& value : candidates) value = exponential(value);
    int size = 0;
    for (Floats value : candidates) {
      const Ints in_tail = value > 1.0f;
      Floats chance = head_acceptance(larger(value, broadcast(1e-9f)));  // underflow would be slow
      if (mask_bits(in_tail)) {
        const Floats beyond = 1.0f - logarithm(stream.uniform());
        value = in_tail ? beyond : value;
        chance = in_tail ? exponential((shape - 1) * logarithm(beyond)) : chance;
      }
      size += store_chosen(out + size, value, mask_bits(stream.uniform() <= chance));
    }
    stream_ = stream;
    return size;
  }

  VectorStream stream_;
  float shape_;
  Buffer ready_;
  int begin_ = 0, end_ = 0;
};

// The same law as the scalar draw_tables, faster for the small counts that most units hold.
inline std::int64_t draw_tables(Streams& streams, std::int64_t customers, float r) {
  if (customers > 512) return dpfm::draw_tables(streams.scalar, customers, r);
  int tables = customers > 0;
  for (int first = 1; first < customers; first += kLanes) {
    const Ints seated = first + lane_numbers();
    const Ints opens = streams.vector.uniform() * (r + to_floats(seated)) < r;
    tables += count_lanes(opens & (seated < static_cast<int>(customers)));
  }
  return tables;
}
