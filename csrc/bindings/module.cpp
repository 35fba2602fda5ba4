#include "../kernels.hpp"
#include "arrays.hpp"

PYBIND11_MODULE(_core, module) {
  using namespace dpfm;
  module.doc() = "The native sampler of dpfm. Private: _core.pyi describes it.";
  module.def("has_openmp", has_openmp);
  module.def("thread_limit", thread_limit);
  module.def("release_free_memory", release_free_memory);
  module.def("instruction_sets", instruction_sets);
  module.def("instruction_set", [] { return kernels().name; });
  module.def("use_instruction_set", use_instruction_set);
  bindings::bind_distributions(module);
  bindings::bind_loadings(module);
  bindings::bind_products(module);
  bindings::bind_sweep(module);
}
