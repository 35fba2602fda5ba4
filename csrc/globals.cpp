#include "globals.hpp"

#include <algorithm>
#include <numeric>

#include "threads.hpp"

namespace dpfm {
namespace {

std::vector<float> padded_weights(std::span<const double> values) {
  require(!values.empty() && values.size() <= kMaxWidth, "a layer has 1 to 65535 factors");
  std::vector<float> result(padded(static_cast<int>(values.size())));
  for (std::size_t unit = 0; unit < values.size(); ++unit) {
    require(values[unit] >= 0 && values[unit] <= 1e15, "a factor's parameter is out of range");
    result[unit] = static_cast<float>(std::max(values[unit], kRateFloor));
  }
  return result;
}

float sum_padded(const float* values, int stride) {
  float parts[kPadding] = {};
  for (int at = 0; at < stride; at += kPadding)
    for (int part = 0; part < kPadding; ++part) parts[part] += values[at + part];
  return std::accumulate(parts, parts + kPadding, 0.0f);
}

}  // namespace

Globals::Globals(Link link, std::span<const double> top_rates, double concentration,
                 double rate_prior)
    : link(link),
      top_rates(padded_weights(top_rates)),
      concentration(concentration),
      rate_prior(rate_prior) {
  for (const double rate : {concentration, rate_prior})
    require(rate >= 1e-15 && rate <= 1e15, "a prior's rate is out of range");
}

void Globals::add_layer(Matrix<const float> loadings, std::span<const double> dispersion,
                        std::span<const double> start_weight, std::span<const double> background,
                        double fixed_rate, int threads) {
  Layer layer;
  layer.dispersion = padded_weights(dispersion);
  layer.start_weight = padded_weights(start_weight);
  if (!background.empty()) layer.background = padded_weights(background);
  layer.width = layer.n_factors = static_cast<int>(dispersion.size());
  while (layer.width > 1 && dispersion[layer.width - 1] == 0) --layer.width;
  layer.is_idle = layer.width == 1 && dispersion[0] == 0;
  layer.stride = padded(layer.width);
  layer.loadings = loadings;
  layer.fixed_rate = fixed_rate;
  require(start_weight.size() == dispersion.size() && loadings.columns == padded(layer.n_factors),
          "a layer's arrays differ in width");
  require(background.empty() || background.size() == dispersion.size(),
          "a layer's arrays differ in width");
  require(fixed_rate >= 0 && fixed_rate <= 1e15, "a layer's rate is out of range");
  for (auto* weights : {&layer.dispersion, &layer.start_weight, &layer.background})
    if (!weights->empty()) std::fill(weights->begin() + layer.width, weights->end(), 0);
  if (layers.empty()) {
    if (layer.stride < loadings.columns) {
      layer.narrowed = Buffer(loadings.rows * layer.stride);
      for (std::int64_t input = 0; input < loadings.rows; ++input)
        std::copy_n(loadings[input], layer.width, layer.narrowed + input * layer.stride);
      layer.loadings = {layer.narrowed, loadings.rows, layer.stride};
    }
    layer.input_sums.resize(layer.stride > kNarrowLayer ? loadings.rows : 0);
    for_blocks(std::ssize(layer.input_sums), 1 + (1 << 15) / layer.stride, threads,
               [&](std::int64_t begin, std::int64_t end) {
                 for (auto input = begin; input < end; ++input)
                   layer.input_sums[input] = sum_padded(loadings[input], layer.stride);
               });
  } else {
    const Layer& below = layers.back();
    require(loadings.rows == below.n_factors, "a layer's inputs must be the factors below it");
    require(link == Link::gamma || fixed_rate > 0, "gated upper layers need a fixed rate");
    layer.by_factor = Table(layer.width, below.stride);
    for_blocks(layer.width, 64, threads, [&](std::int64_t begin, std::int64_t end) {
      for (int tile = 0; tile < below.width; tile += kPadding)
        for (auto unit = begin; unit < end; ++unit)
          for (int input = tile; input < std::min(tile + kPadding, below.width); ++input)
            layer.by_factor[unit][input] = loadings[input][unit];
    });
  }
  layers.push_back(std::move(layer));
}

}  // namespace dpfm
