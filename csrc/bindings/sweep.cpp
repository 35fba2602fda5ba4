#include "../sweep.hpp"

#include "arrays.hpp"

namespace dpfm::bindings {
namespace {

using std::int32_t, std::int64_t, std::uint64_t;
using Array = const py::array&;
using Arrays = const std::vector<py::array>&;
using NamedBlocks = std::pair<py::array, std::vector<std::string>>;

// Globals that keep the arrays they view alive.
struct HeldGlobals {
  Globals globals;
  std::vector<py::array> loadings;
  std::vector<py::array> batches;
};

HeldGlobals make_globals(const std::string& link, Arrays loadings, Arrays dispersions,
                         Arrays start_weights, Arrays backgrounds,
                         const std::vector<double>& fixed_rates, Array top_rates,
                         double concentration, double rate_prior, Arrays batches, int threads) {
  require(link == "bernoulli" || link == "gamma", "there is no such link");
  const std::size_t depth = loadings.size();
  require(
      dispersions.size() == depth && start_weights.size() == depth && fixed_rates.size() == depth,
      "each layer needs all its parameters");
  Globals globals(link == "gamma" ? Link::gamma : Link::bernoulli, as_span<const double>(top_rates),
                  concentration, rate_prior);
  for (std::size_t level = 0; level < depth; ++level)
    globals.add_layer(as_matrix<const float>(loadings[level]),
                      as_span<const double>(dispersions[level]),
                      as_span<const double>(start_weights[level]),
                      level < backgrounds.size() ? as_span<const double>(backgrounds[level])
                                                 : std::span<const double>(),
                      fixed_rates[level], threads);
  if (batches.size() == 2)
    globals.batches = {as_matrix<const float>(batches[0]), as_matrix<const float>(batches[1])};
  return {std::move(globals), loadings, batches};
}

Rows make_rows(Array offsets, Array columns, Array counts, const NamedBlocks& named, Array keys,
               std::vector<int> widths, const std::string& kernel, int64_t longest, Array batches) {
  require(kernel == "auto" || kernel == "collapsed" || kernel == "blocked",
          "there is no such kernel");
  const Kernel choice = kernel == "auto"      ? Kernel::automatic
                        : kernel == "blocked" ? Kernel::blocked
                                              : Kernel::collapsed;
  Blocks blocks{as_vector<std::uint8_t>(named.first), {}};
  for (const std::string& name : named.second) {
    constexpr std::string_view kNames[] = {"poisson", "multinomial", "negative_binomial",
                                           "dirichlet_multinomial"};
    const auto found = std::ranges::find(kNames, name);
    require(found != std::end(kNames), "there is no such likelihood");
    blocks.likelihoods.push_back(static_cast<Likelihood>(found - kNames));
  }
  auto entries =
      std::make_shared<RowEntries>(as_span<const int64_t>(offsets), as_span<const int32_t>(columns),
                                   as_span<const int64_t>(counts), std::move(blocks),
                                   as_span<const uint64_t>(keys), choice, longest);
  entries->batches = as_vector<int32_t>(batches);
  return {std::move(entries), std::move(widths)};
}

std::vector<Matrix<int64_t>> as_tables(Arrays arrays) {
  std::vector<Matrix<int64_t>> tables;
  for (Array array : arrays) tables.push_back(as_matrix<int64_t>(array));
  return tables;
}

}  // namespace

void bind_sweep(py::module_& module) {
  using namespace py::literals;
  module.attr("ROW_COST") = kRowCost;
  module.attr("MAX_TOTAL") = kMaxTotal;
  module.attr("FIXED_POINT") = kFixedPoint;
  module.attr("LIKELIHOOD_POINT") = kLikelihoodPoint;

  py::class_<HeldGlobals>(module, "Globals").def(py::init(&make_globals));

  py::class_<Plan>(module, "Plan")
      .def(py::init([](uint64_t key, int ungated, int exact, int recorded, int start) {
        require(start >= 0 && start <= static_cast<int>(Start::drawn), "there is no such start");
        return Plan{key, ungated, exact, recorded, static_cast<Start>(start)};
      }));

  py::class_<Rows>(module, "Rows")
      .def(py::init(&make_rows))
      .def("sibling", [](const Rows& rows) { return Rows(rows.entries, rows.widths); })
      .def("state",
           [](const Rows& rows) {
             const FlatState flat = rows.state();
             return py::dict("tokens"_a = as_array(flat.tokens),
                             "holding_offsets"_a = as_array(flat.holding_offsets),
                             "holdings"_a = as_array(flat.holdings),
                             "scales"_a = as_array(flat.scales));
           })
      .def(
          "restore",
          [](Rows& rows, Array tokens, Array holding_offsets, Array holdings, Array scales) {
            rows.restore({as_vector<std::uint16_t>(tokens), as_vector<int64_t>(holding_offsets),
                          as_vector<int64_t>(holdings), as_vector<double>(scales)});
          },
          "tokens"_a, "holding_offsets"_a, "holdings"_a, "scales"_a)
      .def("token_offsets", [](const Rows& rows) { return as_array(rows.entries->token_offsets); })
      .def("relabel", [](Rows& rows, int layer,
                         Array target) { rows.relabel(layer, as_span<const int64_t>(target)); })
      .def("collect_statistics",
           [](Rows& rows, const HeldGlobals& held, const Plan& plan, Arrays counts, Arrays sums,
              Array by_batch, int threads) {
             return without_gil(collect_statistics, held.globals, rows, plan, as_tables(counts),
                                as_tables(sums), as_matrix<int64_t>(by_batch), threads);
           })
      .def("collect_averages",
           [](Rows& rows, const HeldGlobals& held, const Plan& plan, int layer, Array rates,
              Array presence, Array totals, bool scaled, int threads) {
             const RowAverages averages{layer, as_matrix<float>(rates), as_matrix<float>(presence),
                                        as_matrix<double>(totals), scaled};
             without_gil(collect_averages, held.globals, rows, plan, averages, threads);
           });

  module.def("hash_rows", [](Array offsets, Array columns, Array counts, Array keys) {
    hash_rows(as_span<const int64_t>(offsets), as_span<const int32_t>(columns),
              as_span<const int64_t>(counts), as_span<uint64_t>(keys));
  });
}

}  // namespace dpfm::bindings
