// The kernels for any processor: SSE2 on x86-64, NEON on arm64.
#include "kernel/prelude.hpp"

#define DPFM_LANES 4

namespace dpfm::baseline {
constexpr const char* kName = "baseline";
#include "kernel/all.hpp"
}  // namespace dpfm::baseline
