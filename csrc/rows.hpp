// A set of sparse rows, with the state that each keeps between sweeps.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "matrix.hpp"

namespace dpfm {

// Keeps every fixed-point sum inside 64 bits.
inline constexpr std::int64_t kMaxTotal = 10'000'000'000'000;

inline constexpr std::int64_t kRowCost = 40;  // the work for a row itself, in tokens

enum class Kernel { automatic, collapsed, blocked };

enum class Likelihood {
  poisson,
  multinomial,  // the row's total in the block is given, and says nothing of its scale
  negative_binomial,
};

// Consecutive columns, over which each factor of the first layer has a distribution of its own.
struct Block {
  std::int64_t end;  // it starts where the one before ends
  Likelihood likelihood;
};

// What a token holds in place of a factor, if it only repeats an earlier one of its column.
inline constexpr std::uint16_t kRepeat = 0xffff;

// A row's tokens, by the likelihood of their block.
struct Totals {
  std::int64_t of[3] = {};
  std::int64_t& operator[](Likelihood likelihood) { return of[static_cast<int>(likelihood)]; }
};

// A unit that is switched on, and the count that the row gives it.
struct Holding {
  std::int32_t layer;
  std::int32_t unit;
  std::int64_t count;
};

// Rows' state as flat arrays. `holdings` has three numbers for each Holding.
struct FlatState {
  std::vector<std::uint16_t> tokens;
  std::vector<std::int64_t> holding_offsets;
  std::vector<std::int64_t> holdings;
  std::vector<double> scales;
};

struct Rows {
  Rows(std::span<const std::int64_t> offsets, std::span<const std::int32_t> columns,
       std::span<const std::int64_t> counts, std::vector<Block> blocks,
       std::span<const std::uint64_t> keys, std::vector<int> widths, Kernel kernel);

  std::int64_t size() const { return static_cast<std::int64_t>(keys.size()); }
  int depth() const { return static_cast<int>(widths.size()); }

  std::int64_t n_columns() const { return blocks.back().end; }
  Likelihood likelihood(std::int32_t column) const {
    auto block = blocks.begin();
    while (block->end <= column) ++block;
    return block->likelihood;
  }
  bool may_repeat(std::int32_t column) const {
    return likelihood(column) == Likelihood::negative_binomial;
  }

  FlatState state() const;
  void restore(FlatState state);

  // Gives all that unit k of `layer` holds to unit target[k].
  void relabel(int layer, std::span<const std::int64_t> target);

  struct Range {
    std::int64_t begin, end, cost;
  };

  std::vector<std::int64_t> offsets;
  std::vector<std::int32_t> columns;
  std::vector<std::int64_t> counts;
  std::vector<Block> blocks;
  bool has_repeats;  // whether any block is negative binomial
  std::vector<Totals> totals;
  std::vector<std::uint64_t> keys;  // of each row's random stream
  std::vector<int> widths;
  std::vector<Range> tasks;  // costliest first, so that no thread starts a long row last

  // A collapsed row keeps its tokens' factors and no holdings in layer 0; a blocked row the
  // reverse.
  std::vector<std::int64_t> token_offsets;
  std::vector<std::int32_t> token_columns;
  std::vector<std::uint16_t> tokens;
  std::vector<std::vector<Holding>> holdings;
  std::vector<double> scales;  // per row: each layer's rate c, then layer 0's exposure less 1
  bool started = false;
};

// A key for each row that depends on its entries alone.
void hash_rows(std::span<const std::int64_t> offsets, std::span<const std::int32_t> columns,
               std::span<const std::int64_t> counts, std::span<std::uint64_t> keys);

}  // namespace dpfm
