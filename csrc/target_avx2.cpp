// The kernels for AVX2. kernels.cpp checks every feature named here.
#ifdef __x86_64__
#include "kernel/prelude.hpp"

#define DPFM_LANES 8

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma,bmi,bmi2,popcnt"))), \
                             apply_to = function)
#else
#pragma GCC push_options
#pragma GCC target("avx2,fma,bmi,bmi2,popcnt")
#endif

namespace dpfm::avx2 {
constexpr const char* kName = "avx2";
#include "kernel/all.hpp"
}  // namespace dpfm::avx2

#ifdef __clang__
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif
#endif
