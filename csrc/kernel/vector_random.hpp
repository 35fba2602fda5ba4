// Random draws, a vector at a time.

// One xoshiro128++ generator (Blackman and Vigna 2021) in each lane.
class VectorStream {
 public:
  explicit VectorStream(Stream& seeds) {
    std::uint64_t words[2 * kLanes];
    for (auto& word : words) word = seeds.bits();
    std::memcpy(state_, words, sizeof state_);
  }

  // Strictly between 0 and 1, and finest near 0.
  Floats uniform() {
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

 private:
  static Words rotate(Words value, int bits) { return value << bits | value >> (32 - bits); }
  Words state_[4];
};

struct Streams {
  explicit Streams(Stream stream) : scalar(stream), vector(scalar) {}
  Stream scalar;
  VectorStream vector;
};

// One round of Ahrens and Dieter's (1974) rejection sampler for Gamma(shape <= 1, 1), whose
// envelope is x^(shape - 1) up to 1 and exp(-x) beyond. Returns the lanes that it rejects.
inline unsigned try_small_gamma(VectorStream& stream, Floats shape, Floats& value) {
  const Floats envelope = 1.0f + shape * 0.367879441f;
  const Floats uniform = stream.uniform();
  const Floats place = envelope - envelope * uniform;
  const Ints in_tail = place > 1.0f;
  if (!mask_bits(in_tail)) {  // the usual case at small shapes
    value = exponential(logarithm(place) * (1.0f / shape));
    const Floats root = 1.0f - small_saturation(0.25f * value);  // of exp(-value)
    return mask_bits(stream.uniform() > (root * root) * (root * root));
  }
  const Floats log_place = logarithm(in_tail ? envelope * uniform / shape : place);
  value = in_tail ? -log_place : exponential(log_place / shape);
  const Floats log_chance = in_tail ? (shape - 1.0f) * logarithm(value) : -value;
  return mask_bits(stream.uniform() > exponential(log_chance));
}

// Fills out[0 .. size) with Gamma(shape <= 1, 1) draws, and may write kLanes elements past them.
inline void fill_small_gamma(VectorStream& shared_stream, float shape, float* out,
                             std::int64_t size) {
  VectorStream stream = shared_stream;  // a local copy stays in registers
  for (std::int64_t filled = 0; filled < size;) {
    Floats value;
    const unsigned accepted = ~try_small_gamma(stream, broadcast(shape), value) % (1 << kLanes);
    filled += store_chosen(out + filled, value, accepted);
  }
  shared_stream = stream;
}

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
