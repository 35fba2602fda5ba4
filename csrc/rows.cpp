#include "rows.hpp"

#include <algorithm>
#include <cmath>

#include "random.hpp"

namespace dpfm {
namespace {

// Beyond this, float32 weights could no longer count single tokens.
constexpr std::int64_t kMaxCollapsedTokens = 1 << 22;

// The collapsed kernel mixes better, but pays per token, where the blocked one pays per non-zero.
bool is_collapsed(Kernel kernel, std::int64_t tokens, std::int64_t entries, std::int64_t longest) {
  if (kernel == Kernel::blocked || tokens > kMaxCollapsedTokens) return false;
  return kernel == Kernel::collapsed || tokens <= std::min(16 * entries + 64, longest);
}

std::vector<RowEntries::Range> plan_tasks(const RowEntries& rows) {
  constexpr std::int64_t kBlockedEntryCost = 16;  // in tokens
  const auto cost = [&](std::int64_t row) {
    const auto tokens = rows.token_offsets[row + 1] - rows.token_offsets[row];
    const auto entries = rows.offsets[row + 1] - rows.offsets[row];
    return kRowCost + (tokens ? tokens : kBlockedEntryCost * entries);
  };
  std::int64_t total = 0;
  for (std::int64_t row = 0; row < rows.size(); ++row) total += cost(row);
  const auto target = std::clamp<std::int64_t>(total / 512, 256, 16384);
  std::vector<RowEntries::Range> tasks;
  for (std::int64_t row = 0; row < rows.size(); ++row) {
    if (tasks.empty() || tasks.back().cost >= target) tasks.push_back({row, row, 0});
    tasks.back().end = row + 1;
    tasks.back().cost += cost(row);
  }
  // Tasks of about the target's cost keep their order, which is their order in memory.
  std::stable_sort(tasks.begin(), tasks.end(), [&](const auto& left, const auto& right) {
    return left.cost / (2 * target) > right.cost / (2 * target);
  });
  return tasks;
}

}  // namespace

RowEntries::RowEntries(std::span<const std::int64_t> offsets_in,
                       std::span<const std::int32_t> columns_in,
                       std::span<const std::int64_t> counts_in, Blocks blocks,
                       std::span<const std::uint64_t> keys_in, Kernel kernel, std::int64_t longest)
    : offsets(offsets_in.begin(), offsets_in.end()),
      columns(columns_in.begin(), columns_in.end()),
      counts(counts_in.begin(), counts_in.end()),
      block_of(std::move(blocks.of_column)),
      likelihoods(std::move(blocks.likelihoods)),
      has_repeats(std::ranges::any_of(likelihoods, allows_repeats)),
      totals{std::ssize(likelihoods),
             std::vector<std::int64_t>(keys_in.size() * likelihoods.size())},
      keys(keys_in.begin(), keys_in.end()) {
  require_offsets(offsets, columns.size());
  require(!likelihoods.empty() &&
              std::ranges::all_of(block_of, [&](int block) { return block < totals.n_blocks; }),
          "each column needs a block");
  require(!std::count(likelihoods.begin() + 1, likelihoods.end(), Likelihood::negative_binomial),
          "only the first block may be negative binomial");
  require_indices<std::int32_t>(columns, n_columns());
  require(counts.size() == columns.size() && keys.size() + 1 == offsets.size(),
          "the rows' arrays differ in length");

  std::int64_t total = 0;
  token_offsets.assign(offsets.size(), 0);
  for (std::int64_t row = 0; row < size(); ++row) {
    const std::int64_t before = total;
    for (auto entry = offsets[row]; entry < offsets[row + 1]; ++entry) {
      require(counts[entry] > 0, "stored counts must be positive");
      require(counts[entry] <= kMaxTotal - total, "the counts sum to more than 1e13");
      total += counts[entry];
      totals.cells[row * totals.n_blocks + block_of[columns[entry]]] += counts[entry];
    }
    const bool collapsed =
        is_collapsed(kernel, total - before, offsets[row + 1] - offsets[row], longest);
    token_offsets[row + 1] = token_offsets[row] + (collapsed ? total - before : 0);
  }
  tasks = plan_tasks(*this);
  token_columns.resize(token_offsets.back());
  for (std::int64_t row = 0; row < size(); ++row) {
    std::int32_t* next = token_columns.data() + token_offsets[row];
    if (token_offsets[row + 1] == token_offsets[row]) continue;
    for (auto entry = offsets[row]; entry < offsets[row + 1]; ++entry)
      next = std::fill_n(next, counts[entry], columns[entry]);
  }
}

Rows::Rows(std::shared_ptr<const RowEntries> entries_in, std::vector<int> widths_in)
    : entries(std::move(entries_in)),
      widths(std::move(widths_in)),
      tokens(entries->token_columns.size()),
      holdings(size()),
      scales(size() * (depth() + 1)) {
  require(!widths.empty(), "a model needs a layer");
  for (const int width : widths)
    require(width >= 1 && width <= kMaxWidth, "a layer has 1 to 65535 factors");
}

void Rows::find_reach() {
  std::uint16_t highest = 0;  // a repeat wraps around to 0
  for (const std::uint16_t token : tokens)
    highest = std::max(highest, static_cast<std::uint16_t>(token + 1));
  reach = highest;
}

FlatState Rows::state() const {
  require(started, "the rows have no state yet");
  FlatState flat{tokens, {0}, {}, scales};
  for (const auto& row : holdings) {
    for (const Holding& held : row)
      flat.holdings.insert(flat.holdings.end(), {held.layer, held.unit, held.count});
    flat.holding_offsets.push_back(static_cast<std::int64_t>(flat.holdings.size() / 3));
  }
  return flat;
}

void Rows::restore(FlatState flat) {
  const auto& token_offsets = entries->token_offsets;
  const auto& token_columns = entries->token_columns;
  require(flat.tokens.size() == tokens.size() && flat.scales.size() == scales.size() &&
              flat.holding_offsets.size() == token_offsets.size() && flat.holdings.size() % 3 == 0,
          "the state belongs to other rows");
  require_offsets(flat.holding_offsets, flat.holdings.size() / 3);
  for (std::int64_t row = 0; row < size(); ++row)
    for (auto at = token_offsets[row]; at < token_offsets[row + 1]; ++at) {
      const bool follows = at > token_offsets[row] && token_columns[at - 1] == token_columns[at];
      require(flat.tokens[at] == kRepeat ? follows && entries->may_repeat(token_columns[at])
                                         : flat.tokens[at] < widths[0],
              "a token's state is out of range");
    }
  for (std::size_t index = 0; index < scales.size(); ++index) {
    const bool is_exposure = index % (depth() + 1) == widths.size();
    const double scale = flat.scales[index];
    require(std::isfinite(scale) && scale > (is_exposure ? -1 : 0), "a scale is out of range");
  }
  std::vector<std::vector<Holding>> restored(size());
  for (std::int64_t row = 0; row < size(); ++row) {
    const int lowest = token_offsets[row + 1] > token_offsets[row];
    std::int64_t total = 0;
    for (auto at = flat.holding_offsets[row]; at < flat.holding_offsets[row + 1]; ++at) {
      const auto layer = flat.holdings[3 * at], unit = flat.holdings[3 * at + 1];
      const auto count = flat.holdings[3 * at + 2];
      require(layer >= lowest && layer < depth() && unit >= 0 && unit < widths[layer] &&
                  count >= 0 && count <= 100 * kMaxTotal - total,
              "a unit's state is out of range");
      total += count;
      restored[row].push_back({static_cast<int>(layer), static_cast<int>(unit), count});
    }
  }
  holdings = std::move(restored);
  tokens = std::move(flat.tokens);
  scales = std::move(flat.scales);
  started = true;
  find_reach();
}

void Rows::relabel(int layer, std::span<const std::int64_t> target) {
  require(layer >= 0 && layer < depth() && std::ssize(target) == widths[layer],
          "each factor of the layer needs a target");
  require_indices(target, widths[layer]);
  if (layer == 0)
    for (auto& token : tokens)
      if (token != kRepeat) token = static_cast<std::uint16_t>(target[token]);
  for (auto& row : holdings)
    for (Holding& held : row)
      if (held.layer == layer) held.unit = static_cast<std::int32_t>(target[held.unit]);
  find_reach();
}

void hash_rows(std::span<const std::int64_t> offsets, std::span<const std::int32_t> columns,
               std::span<const std::int64_t> counts, std::span<std::uint64_t> keys) {
  require_offsets(offsets, columns.size());
  require(counts.size() == columns.size() && keys.size() + 1 == offsets.size(),
          "the rows' arrays differ in length");
  for (std::size_t row = 0; row < keys.size(); ++row) {
    keys[row] = 0;
    for (auto entry = offsets[row]; entry < offsets[row + 1]; ++entry)
      keys[row] = combine(combine(keys[row], columns[entry]), counts[entry]);
  }
}

}  // namespace dpfm
