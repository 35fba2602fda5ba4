// Everything that the kernel headers use. It is included before an instruction set is switched
// on, so that no shared inline function is compiled for that set.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <memory>
#include <new>
#include <numeric>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "../distributions.hpp"
#include "../kernels.hpp"
