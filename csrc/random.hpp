// Keyed random streams. A stream depends on its key alone, never on the thread that runs it.
#pragma once

#include <bit>
#include <cstdint>

namespace dpfm {

inline constexpr std::uint64_t kGoldenStep = 0x9e3779b97f4a7c15ULL;

// SplitMix64's output function (Steele, Lea and Flood 2014): a bijection that mixes every bit.
inline std::uint64_t scramble(std::uint64_t value) {
  value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9ULL;
  value = (value ^ (value >> 27)) * 0x94d049bb133111ebULL;
  return value ^ (value >> 31);
}

inline std::uint64_t combine(std::uint64_t key, std::uint64_t index) {
  return scramble(key ^ scramble(index + kGoldenStep));
}

// xoshiro256++ (Blackman and Vigna 2021).
class Stream {
 public:
  explicit Stream(std::uint64_t key = 0, std::uint64_t index = 0) {
    std::uint64_t seed = combine(key, index);
    for (auto& word : state_) word = scramble(seed += kGoldenStep);
  }

  std::uint64_t bits() {
    const std::uint64_t result = std::rotl(state_[0] + state_[3], 23) + state_[0];
    const std::uint64_t shifted = state_[1] << 17;
    state_[2] ^= state_[0];
    state_[3] ^= state_[1];
    state_[1] ^= state_[2];
    state_[0] ^= state_[3];
    state_[2] ^= shifted;
    state_[3] = std::rotl(state_[3], 45);
    return result;
  }

  // Strictly between 0 and 1.
  double uniform() { return (static_cast<std::int64_t>(bits() >> 12) + 0.5) * 0x1p-52; }

 private:
  std::uint64_t state_[4];
};

}  // namespace dpfm
