// The kernels of one instruction set. The including file opens a namespace and defines DPFM_LANES
// and kName. Each header here may use those above it.

// clang-format off
#include "vector.hpp"
#include "vector_math.hpp"
#include "vector_random.hpp"
#include "gamma_table.hpp"
#include "products.hpp"
#include "expected_counts.hpp"
#include "layer_state.hpp"
#include "categorical.hpp"
#include "collapsed.hpp"
#include "repeats.hpp"
#include "narrow_collapsed.hpp"
#include "sparse_collapsed.hpp"
#include "blocked.hpp"
#include "splitter.hpp"
#include "links.hpp"
#include "scale.hpp"
#include "selection.hpp"
#include "climb.hpp"
#include "recorder.hpp"
#include "averages.hpp"
#include "batch.hpp"
#include "row_sampler.hpp"
// clang-format on

extern const Kernels kKernels;
constinit const Kernels kKernels{kName,        advance_rows,   draw_gamma_table,
                                 add_products, multiply_row,   multiply_entries,
                                 rate_entries, divide_entries, push_row};
