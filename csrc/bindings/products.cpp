#include "../products.hpp"

#include "arrays.hpp"

namespace dpfm::bindings {

void bind_products(py::module_& module) {
  using Array = const py::array&;
  module.def("multiply_dense", [](Array left, Array table, Array out, int threads) {
    without_gil(multiply_dense, as_matrix<const float>(left), as_matrix<const float>(table),
                as_matrix<float>(out), threads);
  });
  py::class_<SparseMatrix>(module, "SparseMatrix")
      .def(py::init([](Array offsets, Array columns, Array values, std::int64_t n_columns) {
        return SparseMatrix(as_span<const std::int64_t>(offsets),
                            as_span<const std::int32_t>(columns), as_span<const float>(values),
                            n_columns);
      }))
      .def("multiply",
           [](const SparseMatrix& matrix, Array table, Array out, int threads) {
             without_gil(std::mem_fn(&SparseMatrix::multiply), matrix,
                         as_matrix<const float>(table), as_matrix<float>(out), threads);
           })
      .def("climb", [](const SparseMatrix& matrix, Array table, int width, float prior,
                       float momentum, Array weights, Array counts, Array logs, int threads) {
        without_gil(std::mem_fn(&SparseMatrix::climb), matrix, as_matrix<const float>(table), width,
                    prior, momentum, as_matrix<float>(weights), as_matrix<float>(counts),
                    as_span<double>(logs), threads);
      });
}

}  // namespace dpfm::bindings
