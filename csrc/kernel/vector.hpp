// Vector types, and the few operations on them that differ between instruction sets.

constexpr int kLanes = DPFM_LANES;
using Floats = float __attribute__((vector_size(4 * kLanes)));
using Ints = std::int32_t __attribute__((vector_size(4 * kLanes)));
using Words = std::uint32_t __attribute__((vector_size(4 * kLanes)));
using Shorts = std::uint16_t __attribute__((vector_size(2 * kLanes)));
// A typedef, since Clang drops the alignment from an alias.
typedef float LooseFloats __attribute__((vector_size(4 * kLanes), aligned(4)));

inline Floats load(const float* from) { return *reinterpret_cast<const LooseFloats*>(from); }
inline void store(float* to, Floats value) { *reinterpret_cast<LooseFloats*>(to) = value; }
inline Floats broadcast(float value) { return value - Floats{}; }
inline Floats ones_where(Ints mask) { return (Floats)(mask & (Ints)broadcast(1)); }
inline Floats to_floats(Ints value) { return __builtin_convertvector(value, Floats); }

#if DPFM_LANES == 8
inline Ints lane_numbers() { return Ints{0, 1, 2, 3, 4, 5, 6, 7}; }
inline unsigned mask_bits(Ints mask) { return _mm256_movemask_ps((__m256)mask); }
inline int count_lanes(Ints mask) { return __builtin_popcount(mask_bits(mask)); }
inline Floats larger(Floats left, Floats right) { return _mm256_max_ps(left, right); }
inline Floats smaller(Floats left, Floats right) { return _mm256_min_ps(left, right); }

// By plain loads: the gather instruction is slower on AMD, and on Intel since its microcode fix.
[[gnu::always_inline]] inline Floats gather(const float* from, const int* at) {
  return Floats{from[at[0]], from[at[1]], from[at[2]], from[at[3]],
                from[at[4]], from[at[5]], from[at[6]], from[at[7]]};
}

// Stores the lanes whose bits are set, side by side, and returns their number. It may write a
// whole vector.
template <class Element, class Vector>
int store_chosen(Element* to, Vector value, unsigned bits) {
  static constexpr auto kOrders = [] {
    std::array<std::uint64_t, 256> orders{};
    for (int set = 0; set < 256; ++set)
      for (int lane = 7; lane >= 0; --lane)
        if (set >> lane & 1) orders[set] = orders[set] << 8 | lane;
    return orders;
  }();
  const __m256i order = _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(kOrders[bits]));
  _mm256_storeu_si256((__m256i*)to, _mm256_permutevar8x32_epi32((__m256i)value, order));
  return __builtin_popcount(bits);
}

// A bit for each of kLanes counts that is above 0.
inline unsigned positive_bits(const std::int64_t* counts) {
  const __m256i low = _mm256_cmpgt_epi64(_mm256_loadu_si256((const __m256i*)counts), __m256i{});
  const __m256i high =
      _mm256_cmpgt_epi64(_mm256_loadu_si256((const __m256i*)(counts + 4)), __m256i{});
  return _mm256_movemask_pd((__m256d)low) | _mm256_movemask_pd((__m256d)high) << 4;
}

// Running sums over the lanes; `total` gets the last of them in every lane.
inline Floats running_sums(Floats value, Floats& total) {
  value += (Floats)_mm256_slli_si256((__m256i)value, 4);
  value += (Floats)_mm256_slli_si256((__m256i)value, 8);
  const Floats own_half = _mm256_permute_ps(value, 0xff);
  const Floats other_half = _mm256_permute2f128_ps(own_half, own_half, 1);
  total = own_half + other_half;
  return value + (Floats)_mm256_blend_ps(Floats{}, other_half, 0xf0);
}

// Moves each lane up by one, and puts `first` in lane 0.
inline Ints shift_in(Ints value, int first) {
  const __m256i moved = _mm256_permutevar8x32_epi32((__m256i)value, (__m256i)(lane_numbers() - 1));
  return (Ints)_mm256_blend_epi32(moved, _mm256_set1_epi32(first), 1);
}

// Lane i gets the sum of vector i.
[[gnu::always_inline]] inline Floats sum_each(const Floats (&parts)[kLanes]) {
  const auto four = [&](int at) __attribute__((always_inline)) {
    return _mm256_hadd_ps(_mm256_hadd_ps(parts[at], parts[at + 1]),
                          _mm256_hadd_ps(parts[at + 2], parts[at + 3]));
  };
  const __m256 low = four(0), high = four(4);
  return (Floats)_mm256_permute2f128_ps(low, high, 0x20) +
         (Floats)_mm256_permute2f128_ps(low, high, 0x31);
}
#else
inline Ints lane_numbers() { return Ints{0, 1, 2, 3}; }
inline unsigned mask_bits(Ints mask) {
#ifdef __x86_64__
  return _mm_movemask_ps((__m128)mask);
#else
  const Ints bits = mask & Ints{1, 2, 4, 8};
  return bits[0] | bits[1] | bits[2] | bits[3];
#endif
}
inline int count_lanes(Ints mask) { return 0x4332322132212110ULL >> 4 * mask_bits(mask) & 7; }
inline Floats larger(Floats left, Floats right) { return left > right ? left : right; }
inline Floats smaller(Floats left, Floats right) { return left < right ? left : right; }
[[gnu::always_inline]] inline Floats gather(const float* from, const int* at) {
  return Floats{from[at[0]], from[at[1]], from[at[2]], from[at[3]]};
}

inline unsigned positive_bits(const std::int64_t* counts) {
  return (counts[0] > 0) | (counts[1] > 0) << 1 | (counts[2] > 0) << 2 | (counts[3] > 0) << 3;
}

template <class Element, class Vector>
int store_chosen(Element* to, Vector value, unsigned bits) {
  int size = 0;
  for (int lane = 0; lane < kLanes; ++lane) {
    to[size] = value[lane];
    size += bits >> lane & 1;
  }
  return size;
}

inline Floats running_sums(Floats value, Floats& total) {
  value += Floats{0, value[0], value[1], value[2]};
  value += Floats{0, 0, value[0], value[1]};
  total = broadcast(value[3]);
  return value;
}

inline Ints shift_in(Ints value, int first) { return Ints{first, value[0], value[1], value[2]}; }

[[gnu::always_inline]] inline Floats sum_each(const Floats (&parts)[kLanes]) {
  Floats sums{};
  for (int lane = 0; lane < kLanes; ++lane)
    sums += Floats{parts[0][lane], parts[1][lane], parts[2][lane], parts[3][lane]};
  return sums;
}
#endif

inline int count_at_most(Floats left, Floats right) { return count_lanes(left <= right); }

inline Floats one_in_lane(unsigned lane) {
  alignas(64) static constexpr auto kOnes = [] {
    std::array<float, kLanes * kLanes> ones{};
    for (int at = 0; at < kLanes; ++at) ones[at * (kLanes + 1)] = 1;
    return ones;
  }();
  return load(&kOnes[lane * kLanes]);
}

inline float sum_lanes(Floats value) {
  Floats total;
  running_sums(value, total);
  return total[0];
}

inline float sum(const float* values, int stride) {
  Floats total{};
  for (int at = 0; at < stride; at += kLanes) total += load(values + at);
  return sum_lanes(total);
}

inline float dot(const float* left, const float* right, std::int64_t stride) {
  Floats even{}, odd{};
  for (std::int64_t at = 0; at < stride; at += 2 * kLanes) {
    even += load(left + at) * load(right + at);
    odd += load(left + at + kLanes) * load(right + at + kLanes);
  }
  return sum_lanes(even + odd);
}

// Writes one element by a whole vector: a later vector load would stall on a scalar store.
inline void store_element(float* values, unsigned index, float value) {
  float* block = values + index / kLanes * kLanes;
  store(block, lane_numbers() == static_cast<int>(index % kLanes) ? broadcast(value) : load(block));
}
