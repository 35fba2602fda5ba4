// The parameters that all rows share, laid out for the row kernel.
#pragma once

#include <span>
#include <vector>

#include "matrix.hpp"

namespace dpfm {

// Floors that keep every product of a loading and a weight a normal float32.
inline constexpr float kLoadingFloor = 1e-15f;
inline constexpr float kWeightFloor = 1e-20f;
inline constexpr double kRateFloor = 1e-15;

inline constexpr int kNarrowLayer = 128;  // up to this width, a token weighs every unit

enum class Link { bernoulli, gamma };

// Zeroed rows that start on cache lines, an odd number of lines apart, which spreads them over the
// cache's sets.
class Table {
 public:
  Table() = default;
  Table(int rows, int stride) : spacing_(stride | kPadding), cells_(rows * spacing_) {}
  float* operator[](std::int64_t row) const { return cells_ + row * spacing_; }
  std::int64_t spacing() const { return spacing_; }

 private:
  std::int64_t spacing_ = 0;
  Buffer cells_{0};
};

struct Layer {
  int n_factors = 0;
  int width = 0;  // the same, less the retired factors at the end
  int stride = 0;
  bool is_idle = false;          // all its factors have an r of 0, and ungated sweeps stop below it
  Matrix<const float> loadings;  // Psi: inputs x padded factors
  Buffer narrowed{0};            // holds the first layer's Psi, if that leaves factors out
  std::vector<float> input_sums;    // of each row of Psi, in a wide first layer
  Table by_factor;                  // Psi transposed, in the layers above the first
  std::vector<float> dispersion;    // r
  std::vector<float> start_weight;  // prior weight of each factor in an ungated sweep
  std::vector<float> background;    // the part of the drive that comes from no factor; may be empty
  double fixed_rate = 0;            // c, or 0 where each row has its own
};

// In batch b, the first layer's Psi[m][k] is multiplied by multipliers[b][m], and by
// scales[b][block of m][k].
struct Batches {
  Matrix<const float> multipliers;  // batches x inputs
  Matrix<const float> scales;       // (batches x blocks) x padded factors
};

class Globals {
 public:
  Globals(Link link, std::span<const double> top_rates, double concentration, double rate_prior);

  // Layers are added from the data upward.
  void add_layer(Matrix<const float> loadings, std::span<const double> dispersion,
                 std::span<const double> start_weight, std::span<const double> background,
                 double fixed_rate, int threads);

  Link link;
  Batches batches;
  std::vector<Layer> layers;
  std::vector<float> top_rates;  // lambda above the top layer, under the Bernoulli link
  double concentration;          // the rate of the exponential prior of a negative binomial's E
  double rate_prior;             // and of layer 0's c
};

}  // namespace dpfm
