// Exact scalar draws. The standard library's differ between vendors, so they would not repeat.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "random.hpp"

namespace dpfm {

namespace detail {

// Boxes of equal area under exp(-x^2 / 2) (Marsaglia and Tsang 2000). Box 0 holds the tail.
struct Ziggurat {
  static constexpr int kBoxes = 256;
  static constexpr double kTail = 3.654152885361009;
  static constexpr double kArea = 0.004928673233974655;
  double edge[kBoxes + 1];
  double height[kBoxes + 1];

  Ziggurat() {
    edge[1] = kTail;
    height[1] = std::exp(-0.5 * kTail * kTail);
    edge[0] = kArea / height[1];
    height[0] = 0;
    for (int box = 2; box < kBoxes; ++box) {
      height[box] = height[box - 1] + kArea / edge[box - 1];
      edge[box] = std::sqrt(-2 * std::log(height[box]));
    }
    edge[kBoxes] = 0;
    height[kBoxes] = 1;
  }
};

inline const Ziggurat kZiggurat;

}  // namespace detail

// The library's log1p and expm1 take twice as long, and are needed only near 0.
inline double log_one_plus(double x) { return x > 1e-3 ? std::log(1 + x) : std::log1p(x); }
inline double exp_less_one(double x) { return x > 1e-3 ? std::exp(x) - 1 : std::expm1(x); }

inline double draw_normal(Stream& stream) {
  const auto& table = detail::kZiggurat;
  for (;;) {
    const std::uint64_t bits = stream.bits();
    const auto box = bits % table.kBoxes;
    const double value = (static_cast<std::int64_t>(bits) >> 11) * 0x1p-52 * table.edge[box];
    if (std::abs(value) < table.edge[box + 1]) return value;
    if (box == 0) {
      for (;;) {
        const double excess = -std::log(stream.uniform()) / table.kTail;
        if (-2 * std::log(stream.uniform()) > excess * excess)
          return std::copysign(table.kTail + excess, value);
      }
    }
    const double rise = stream.uniform() * (table.height[box + 1] - table.height[box]);
    if (table.height[box] + rise < std::exp(-0.5 * value * value)) return value;
  }
}

// Gamma(shape, 1) for shape >= 1 (Marsaglia and Tsang 2000): d (1 + x / sqrt(9 d))^3 for a normal
// x and d = shape - 1/3, thinned.
inline double draw_large_gamma(Stream& stream, double shape) {
  const double d = shape - 1.0 / 3;
  const double spread = 1 / std::sqrt(9 * d);
  for (;;) {
    const double x = draw_normal(stream);
    const double step = x * spread;
    if (step <= -1) continue;
    const double growth = step * (3 + step * (3 + step));
    const double uniform = stream.uniform();
    if (uniform < 1 - 0.0331 * (x * x) * (x * x) ||
        std::log(uniform) < 0.5 * x * x + d * (3 * std::log1p(step) - growth))
      return d * ((1 + step) * (1 + step) * (1 + step));
  }
}

// Gamma(shape, 1); a shape of 0 gives 0.
inline double draw_gamma(Stream& stream, double shape) {
  if (shape >= 1) return draw_large_gamma(stream, shape);
  if (!(shape > 0)) return 0;
  const double boosted = draw_large_gamma(stream, shape + 1);
  return boosted * std::exp(std::log(stream.uniform()) / shape);
}

// The logarithm of a Gamma(shape, 1) draw, which does not underflow at tiny shapes.
inline double draw_log_gamma(Stream& stream, double shape) {
  const double boosted = std::log(draw_large_gamma(stream, shape + 1));
  return boosted + std::log(stream.uniform()) / shape;
}

// Binomial(trials, chance). Each round draws one order statistic of the trials' uniforms, near the
// expected cut, and so settles all but about sqrt(mean) of them (Devroye 1986, section X.4).
inline std::int64_t draw_binomial(Stream& stream, std::int64_t trials, double chance) {
  if (trials <= 0 || !(chance > 0)) return 0;
  if (chance >= 1) return trials;
  if (chance > 0.5) return trials - draw_binomial(stream, trials, 1 - chance);
  if (trials * chance > 24) {
    const auto rank = static_cast<std::int64_t>(trials * chance);
    const double below = draw_large_gamma(stream, rank);
    const double cut = below / (below + draw_large_gamma(stream, trials + 1 - rank));
    if (cut > chance) return draw_binomial(stream, rank - 1, chance / cut);
    return rank + draw_binomial(stream, trials - rank, (chance - cut) / (1 - cut));
  }
  const double odds = chance / (1 - chance);
  double mass = std::exp(trials * std::log1p(-chance));
  double left = stream.uniform();
  std::int64_t successes = 0;
  while ((left -= mass) > 0 && successes < trials && mass > 1e-20) {
    mass *= odds * (trials - successes) / (successes + 1);
    ++successes;
  }
  return successes;
}

// Poisson(mean). A large mean is cut down by the arrival time of a late event.
inline std::int64_t draw_poisson(Stream& stream, double mean) {
  if (!(mean > 0)) return 0;
  if (mean > 24) {
    const auto rank = static_cast<std::int64_t>(std::min(mean, 1e15));
    const double arrival = draw_large_gamma(stream, rank);
    if (arrival > mean) return draw_binomial(stream, rank - 1, mean / arrival);
    return rank + draw_poisson(stream, std::min(mean - arrival, 1e14));
  }
  double mass = std::exp(-mean);
  double left = stream.uniform();
  std::int64_t events = 0;
  while ((left -= mass) > 0 && mass > 1e-20) mass *= mean / ++events;
  return events;
}

// Poisson(mean) given that it is not 0.
inline std::int64_t draw_positive_poisson(Stream& stream, double mean) {
  double left = stream.uniform();
  if (left < 1 - 0.5 * mean) return 1;  // P(1) = mean / expm1(mean) is at least this
  if (mean > 24) return 1 + draw_poisson(stream, mean + std::log1p(left * std::expm1(-mean)));
  double mass = mean / exp_less_one(mean);
  std::int64_t events = 1;
  while ((left -= mass) > 0 && mass > 1e-20) mass *= mean / ++events;
  return events;
}

namespace detail {

// log Poisson(count | mean), less a constant, for a count in the hundreds or more. Stirling's
// series is taken about the mean, since the logarithms of huge factorials would cancel badly.
inline double log_poisson_mass(double count, double mean) {
  const double excess = count - mean, inverse = 1 / count;
  return excess - (count + 0.5) * std::log1p(excess / mean) -
         inverse * (1.0 / 12 - inverse * inverse / 360);
}

// CRT(customers, r) for many customers, but no more than r, at a cost of about log(customers).
//
// For any x, the numbers of tables of each size j are independent Poisson(r x^j / j), given that
// they seat all customers. So the sizes from 2 up are drawn freely, the other customers sit alone,
// and the result is accepted by the chance of so many (Arratia and DeSalvo 2016). With
// x = customers / (customers + r), about 1 - x of the tries are accepted, which is at least half.
inline std::int64_t draw_small_tables(Stream& stream, std::int64_t customers, double r) {
  const double x = customers / (customers + r), mean_alone = r * x;
  const double log_peak = log_poisson_mass(std::floor(mean_alone), mean_alone);
  for (;;) {
    std::int64_t shared = 0, alone = customers;
    // There are Poisson(r x^j / 2) candidates of size j, of which a part 2 / j are tables.
    std::int64_t candidates = draw_poisson(stream, r * x * x / (2 * (1 - x)));
    for (std::int64_t size = 2; candidates > 0; ++size) {
      const std::int64_t larger = draw_binomial(stream, candidates, x);
      const std::int64_t tables = draw_binomial(stream, candidates - larger, 2.0 / size);
      shared += tables;
      alone -= size * tables;
      candidates = larger;
    }
    if (alone > 0 && std::log(stream.uniform()) < log_poisson_mass(alone, mean_alone) - log_peak)
      return shared + alone;
  }
}

}  // namespace detail

// Chinese restaurant tables: the sum of Bernoulli(r / (r + i)) over i = 0 .. customers - 1.
// Where many chances are nearly equal, their common part is one binomial. What is left of them is
// small, so the loop jumps to the next success at the current chance and thins it.
inline std::int64_t draw_tables(Stream& stream, std::int64_t customers, double r) {
  if (customers <= 1) return customers;
  constexpr int kManyTables = 400;  // beyond, the loop below costs the root of their number
  if (customers >= kManyTables && r >= kManyTables) {
    if (customers <= r) return detail::draw_small_tables(stream, customers, r);
    // Those of the later half who join no table of the first half are a restaurant of their own.
    // By Polya's urn, they are a part Beta(r, first half) of the later half.
    const std::int64_t half = customers / 2;
    const double apart = draw_large_gamma(stream, r), joining = draw_large_gamma(stream, half);
    const std::int64_t others = draw_binomial(stream, customers - half, apart / (apart + joining));
    const std::int64_t of_first_half = draw_tables(stream, half, r);
    return of_first_half + draw_tables(stream, others, r);
  }
  std::int64_t tables = 1;
  std::int64_t i = 1;
  for (; i < std::min<std::int64_t>(customers, 64); ++i) tables += stream.uniform() * (r + i) < r;
  while (i < customers) {
    const double span = std::min<double>(customers - i, 1 + 2 * std::sqrt((r + i) * i / r));
    const bool crowded = span * r / (r + i) > 8;
    const std::int64_t end = crowded ? i + static_cast<std::int64_t>(span) : customers;
    const auto rest = [&](std::int64_t seat) {
      return r / (r + seat) * (crowded ? static_cast<double>(end - seat) / end : 1);
    };
    std::int64_t others = end - i;
    while (i < end) {
      const double bound = rest(i);
      const double jump = std::floor(std::log(stream.uniform()) / std::log1p(-bound));
      if (!(jump < end - i)) break;
      i += static_cast<std::int64_t>(jump);
      const bool opens = stream.uniform() * bound < rest(i++);
      tables += opens;
      others -= opens;
    }
    if (crowded) tables += draw_binomial(stream, others, r / (r + end));
    i = end;
  }
  return tables;
}

}  // namespace dpfm
