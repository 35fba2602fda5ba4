#include "../products.hpp"

#include "../sparse_pattern.hpp"
#include "arrays.hpp"

namespace dpfm::bindings {

void bind_products(py::module_& module) {
  using Array = const py::array&;
  module.def("multiply_dense", [](Array left, Array table, Array out, int threads) {
    without_gil(multiply_dense, as_matrix<const float>(left), as_matrix<const float>(table),
                as_matrix<float>(out), threads);
  });
  module.def("push_counts", [](Array counts, Array shifts, float least, float momentum, int width,
                               Array before, Array weights, int threads) {
    without_gil(push_counts, as_matrix<const float>(counts), as_span<const float>(shifts), least,
                momentum, width, as_matrix<float>(before), as_matrix<float>(weights), threads);
  });
  py::class_<SparsePattern>(module, "SparsePattern")
      .def(py::init([](Array offsets, Array columns, std::int64_t n_columns, Array sources) {
        return SparsePattern(as_span<const std::int64_t>(offsets),
                             as_span<const std::int32_t>(columns), n_columns,
                             as_span<std::int64_t>(sources));
      }))
      .def("rows",
           [](const py::object& self) {
             return read_only_view(self.cast<const SparsePattern&>().rows(), self);
           })
      .def("columns",
           [](const py::object& self) {
             return read_only_view(self.cast<const SparsePattern&>().columns(), self);
           })
      .def("multiply",
           [](const SparsePattern& pattern, Array values, bool transposed, Array table, Array out,
              int threads) {
             without_gil(std::mem_fn(&SparsePattern::multiply), pattern,
                         as_span<const float>(values), transposed, as_matrix<const float>(table),
                         as_matrix<float>(out), threads);
           })
      .def("rates",
           [](const SparsePattern& pattern, Array left, Array right, Array out, int threads) {
             without_gil(std::mem_fn(&SparsePattern::rates), pattern, as_matrix<const float>(left),
                         as_matrix<const float>(right), as_span<float>(out), threads);
           })
      .def("divide",
           [](const SparsePattern& pattern, Array values, int width, Array row_weights,
              Array column_weights, Array blocks, Array inverse_totals, float least_row_weight,
              float least_column_weight, Array by_row, Array by_column, int threads) {
             const Pass pass{width,
                             as_matrix<const float>(row_weights),
                             as_matrix<const float>(column_weights),
                             as_span<const std::uint8_t>(blocks),
                             as_matrix<const float>(inverse_totals),
                             least_row_weight,
                             least_column_weight,
                             as_matrix<float>(by_row),
                             as_matrix<float>(by_column)};
             return without_gil(std::mem_fn(&SparsePattern::divide), pattern,
                                as_span<const float>(values), pass, threads);
           });
}

}  // namespace dpfm::bindings
