// NumPy arrays as the core's views. Arrays are never converted, so results cannot land in a copy.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <functional>
#include <span>
#include <type_traits>
#include <vector>

#include "../matrix.hpp"

namespace dpfm::bindings {

namespace py = pybind11;

template <class T>
T* checked_data(py::array array, int dimensions) {
  using Element = std::remove_const_t<T>;
  if (!py::isinstance<py::array_t<Element, py::array::c_style>>(array) ||
      array.ndim() != dimensions || reinterpret_cast<std::uintptr_t>(array.data()) % alignof(T))
    throw py::type_error("expected an aligned, contiguous " + std::to_string(dimensions) +
                         "-d array of " + std::string(py::str(py::dtype::of<Element>())));
  if constexpr (std::is_const_v<T>)
    return static_cast<T*>(array.data());
  else
    return static_cast<T*>(array.mutable_data());
}

template <class T>
std::span<T> as_span(const py::array& array) {
  return {checked_data<T>(array, 1), static_cast<std::size_t>(array.size())};
}

template <class T>
Matrix<T> as_matrix(const py::array& array) {
  return {checked_data<T>(array, 2), array.shape(0), array.shape(1)};
}

template <class T>
std::vector<T> as_vector(const py::array& array) {
  const auto view = as_span<const T>(array);
  return {view.begin(), view.end()};
}

template <class T>
py::array as_array(const std::vector<T>& values) {
  return py::array_t<T>(values.size(), values.data());
}

// The array keeps `owner`, which holds the values, alive.
template <class T>
py::array read_only_view(const std::vector<T>& values, const py::object& owner) {
  py::array_t<T> view(values.size(), values.data(), owner);
  view.attr("setflags")(py::arg("write") = false);
  return view;
}

// Calls `function` without the GIL. Its arguments are converted before, with it.
template <class Function, class... Arguments>
auto without_gil(Function function, Arguments&&... arguments) {
  py::gil_scoped_release release;
  return function(std::forward<Arguments>(arguments)...);
}

void bind_distributions(py::module_& module);
void bind_loadings(py::module_& module);
void bind_products(py::module_& module);
void bind_sweep(py::module_& module);

}  // namespace dpfm::bindings
