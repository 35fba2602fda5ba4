#include "kernels.hpp"

#include <atomic>

namespace dpfm {

namespace baseline {
extern const Kernels kKernels;
}
namespace avx2 {
extern const Kernels kKernels;
}

namespace {

std::vector<const Kernels*> supported() {
  std::vector<const Kernels*> result{&baseline::kKernels};
#ifdef __x86_64__
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
      __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2") &&
      __builtin_cpu_supports("popcnt"))
    result.push_back(&avx2::kKernels);
#endif
  return result;
}

std::atomic<const Kernels*> chosen{supported().back()};

}  // namespace

const Kernels& kernels() { return *chosen.load(); }

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const Kernels* table : supported()) names.emplace_back(table->name);
  return names;
}

void use_instruction_set(const std::string& name) {
  for (const Kernels* table : supported())
    if (name == table->name) return chosen.store(table);
  throw std::invalid_argument("this processor has no instruction set named " + name);
}

}  // namespace dpfm
