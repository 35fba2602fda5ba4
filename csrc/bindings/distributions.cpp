#include "../distributions.hpp"

#include "arrays.hpp"

namespace dpfm::bindings {
namespace {

// One draw for each element of `parameters`, all from one stream.
template <class Draw>
py::array draw_each(const py::array& parameters, std::uint64_t key, Draw draw) {
  Stream stream(key);
  std::vector<decltype(draw(stream, 0.0))> draws;
  for (const double parameter : as_span<const double>(parameters)) {
    require(parameter >= 0 && parameter <= 1e15, "a parameter is out of range");
    draws.push_back(draw(stream, parameter));
  }
  return as_array(draws);
}

}  // namespace

void bind_distributions(py::module_& module) {
  module.def("draw_gamma", [](const py::array& shapes, std::uint64_t key) {
    return draw_each(shapes, key, draw_gamma);
  });
  module.def("draw_log_gamma", [](const py::array& shapes, std::uint64_t key) {
    return draw_each(shapes, key, draw_log_gamma);
  });
  module.def("draw_poisson", [](const py::array& means, std::uint64_t key) {
    return draw_each(means, key, draw_poisson);
  });
  module.def("draw_positive_poisson", [](const py::array& means, std::uint64_t key) {
    return draw_each(means, key, draw_positive_poisson);
  });
  module.def("draw_binomial", [](const py::array& trials, double chance, std::uint64_t key) {
    return draw_each(trials, key, [=](Stream& stream, double size) {
      return draw_binomial(stream, static_cast<std::int64_t>(size), chance);
    });
  });
  module.def("draw_tables", [](const py::array& customers, double r, std::uint64_t key) {
    require(r > 0 && r <= 1e15, "a parameter is out of range");
    return draw_each(customers, key, [=](Stream& stream, double size) {
      return draw_tables(stream, static_cast<std::int64_t>(size), r);
    });
  });
}

}  // namespace dpfm::bindings
