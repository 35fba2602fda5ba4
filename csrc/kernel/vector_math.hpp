// Elementary functions on vectors, to about one unit in the last place of a float32.

// 1 - exp(-x) for |x| <= 0.35, by its Taylor series.
inline Floats small_one_minus_exp(Floats x) {
  const Floats square = x * x;
  const Floats low = 1.0f - x * 0.5f + square * (1.0f / 6 - x * (1.0f / 24));
  const Floats high = 1.0f / 120 - x * (1.0f / 720) + square * (1.0f / 5040);
  return x * (low + square * (square * high));
}

// exp(x), with x clamped to [-80, 80].
[[gnu::always_inline]] inline Floats exponential(Floats x) {
  constexpr float kRounder = 0x1.8p23f;  // adding it leaves the nearest integer in the low bits
  x = smaller(larger(x, broadcast(-80)), broadcast(80));
  const Floats shifted = x * 1.44269504f + kRounder;
  const Floats twos = shifted - kRounder;
  const Floats rest = (twos * 0.693359375f - x) - twos * 2.12194440e-4f;  // log 2, in two parts
  return (Floats)((Words)(1.0f - small_one_minus_exp(rest)) + ((Words)shifted << 23));
}

// 1 - exp(-x) for x >= 0, accurate near 0 too.
inline Floats one_minus_exp(Floats x) {
  if (!mask_bits(x >= 0.35f)) return small_one_minus_exp(x);
  return x < 0.35f ? small_one_minus_exp(x) : 1.0f - exponential(-x);
}

// log(x) for positive normal x: with m = x / 2^n near 1, log m = 2 atanh((m - 1) / (m + 1)).
[[gnu::always_inline]] inline Floats logarithm(Floats x) {
  const Ints twos = (Ints)((Words)x - 0x3f3504f3u) >> 23;  // the bits of sqrt(1/2)
  const Floats mantissa = (Floats)((Words)x - ((Words)twos << 23));
  const Floats ratio = (mantissa - 1.0f) / (mantissa + 1.0f);
  const Floats square = ratio * ratio;
  const Floats series =
      2.0f + square * (2.0f / 3 + square * (2.0f / 5 + square * (2.0f / 7 + square * (2.0f / 9))));
  return ratio * series + to_floats(twos) * 0.693147181f;
}
