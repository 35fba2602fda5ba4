#include "../loadings.hpp"

#include "arrays.hpp"

namespace dpfm::bindings {

void bind_loadings(py::module_& module) {
  using std::int32_t, std::int64_t;
  using Array = const py::array&;
  module.attr("PADDING") = kPadding;
  module.attr("MAX_WIDTH") = kMaxWidth;
  module.def("draw_loadings",
             [](Array counts, double prior, std::uint64_t key, Array out, int threads) {
               without_gil(draw_loadings, as_matrix<const int64_t>(counts), prior, key,
                           as_matrix<float>(out), threads);
             });
  module.def("sum_tables",
             [](Array counts, double prior, std::uint64_t key, Array totals, int threads) {
               return without_gil(sum_tables, as_matrix<const int64_t>(counts), prior, key,
                                  as_span<int64_t>(totals), threads);
             });
  module.def("blend_loadings", [](Array average, Array counts, double keep, double gain,
                                  double prior, Array out, int threads) {
    without_gil(blend_loadings, as_matrix<float>(average), as_matrix<const int64_t>(counts), keep,
                gain, prior, as_matrix<float>(out), threads);
  });
  module.def("expand_loadings", [](Array offsets, Array units, Array values, Array totals,
                                   double prior, Array inputs, Array out, int threads) {
    const SparseCounts counts{as_span<const int64_t>(offsets), as_span<const std::uint16_t>(units),
                              as_span<const float>(values), as_span<const double>(totals)};
    without_gil(expand_loadings, counts, prior, as_span<const int32_t>(inputs),
                as_matrix<float>(out), threads);
  });
  module.def("add_dense_rates", [](Array rates, Array loadings, Array out, int threads) {
    without_gil(add_dense_rates, as_matrix<const float>(rates), as_matrix<const float>(loadings),
                as_matrix<double>(out), threads);
  });
  module.def("add_sparse_rates",
             [](Array rates, Array loadings, Array offsets, Array columns, Array out, int threads) {
               without_gil(add_sparse_rates, as_matrix<const float>(rates),
                           as_matrix<const float>(loadings), as_span<const int64_t>(offsets),
                           as_span<const int32_t>(columns), as_span<double>(out), threads);
             });
}

}  // namespace dpfm::bindings
