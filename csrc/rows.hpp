// A set of sparse rows, with the state that each keeps between sweeps.
#pragma once

#include <cstdint>
#include <memory>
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
  dirichlet_multinomial,  // the negative binomial, given that total
};

inline bool allows_repeats(Likelihood likelihood) {
  return likelihood == Likelihood::negative_binomial ||
         likelihood == Likelihood::dirichlet_multinomial;
}

// Sets of columns, over each of which a factor of the first layer has a distribution of its own.
struct Blocks {
  std::vector<std::uint8_t> of_column;
  std::vector<Likelihood> likelihoods;
};

// What a token holds in place of a factor, if it only repeats an earlier one of its column.
inline constexpr std::uint16_t kRepeat = 0xffff;

// Each row's tokens in each block.
struct Totals {
  std::int64_t n_blocks;
  std::vector<std::int64_t> cells;
  const std::int64_t* operator[](std::int64_t row) const { return cells.data() + row * n_blocks; }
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

// What does not change as rows are swept. Several chains can share it.
struct RowEntries {
  // Under Kernel::automatic, a row of more than `longest` tokens is blocked.
  RowEntries(std::span<const std::int64_t> offsets, std::span<const std::int32_t> columns,
             std::span<const std::int64_t> counts, Blocks blocks,
             std::span<const std::uint64_t> keys, Kernel kernel, std::int64_t longest);

  std::int64_t size() const { return std::ssize(keys); }
  std::int64_t n_columns() const { return std::ssize(block_of); }
  bool may_repeat(std::int32_t column) const {
    return allows_repeats(likelihoods[block_of[column]]);
  }

  struct Range {
    std::int64_t begin, end, cost;
  };

  std::vector<std::int64_t> offsets;
  std::vector<std::int32_t> columns;
  std::vector<std::int64_t> counts;
  std::vector<std::uint8_t> block_of;   // each column
  std::vector<Likelihood> likelihoods;  // of each block
  bool has_repeats;                     // whether any block allows them
  Totals totals;
  std::vector<std::uint64_t> keys;  // of each row's random stream
  std::vector<Range> tasks;         // costliest first, so that no thread starts a long row last
  std::vector<std::int64_t> token_offsets;  // a blocked row has no tokens here
  std::vector<std::int32_t> token_columns;
  std::vector<std::int32_t> batches;  // each row's, or empty
};

// A copy is another chain's rows, with a state of its own.
struct Rows {
  Rows(std::shared_ptr<const RowEntries> entries, std::vector<int> widths);

  std::int64_t size() const { return entries->size(); }
  int depth() const { return static_cast<int>(widths.size()); }

  FlatState state() const;
  void restore(FlatState state);

  // Gives all that unit k of `layer` holds to unit target[k].
  void relabel(int layer, std::span<const std::int64_t> target);

  std::shared_ptr<const RowEntries> entries;
  std::vector<int> widths;

  // A collapsed row keeps its tokens' factors and no holdings in layer 0; a blocked row the
  // reverse.
  std::vector<std::uint16_t> tokens;
  std::vector<std::vector<Holding>> holdings;
  std::vector<double> scales;  // per row: each layer's rate c, then layer 0's exposure less 1
  bool started = false;
  int reach = 0;  // every token's factor is below it

 private:
  void find_reach();
};

// A key for each row that depends on its entries alone.
void hash_rows(std::span<const std::int64_t> offsets, std::span<const std::int32_t> columns,
               std::span<const std::int64_t> counts, std::span<std::uint64_t> keys);

}  // namespace dpfm
