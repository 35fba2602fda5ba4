#include "products.hpp"

#include <numeric>

#include "kernels.hpp"
#include "threads.hpp"

namespace dpfm {

void multiply_dense(Matrix<const float> left, Matrix<const float> table, Matrix<float> out,
                    int threads) {
  require(table.rows == left.columns && table.rows < (1LL << 31) && table.columns % kPadding == 0 &&
              table.columns <= padded(kMaxWidth) && out.has_shape(left.rows, table.columns),
          "the tables have the wrong shape");
  std::vector<std::int32_t> columns(table.rows);
  std::iota(columns.begin(), columns.end(), 0);
  const Kernels& chosen = kernels();
  for_blocks(left.rows, 1 + (1 << 18) / (1 + table.size()), threads, [&](auto begin, auto end) {
    for (auto at = begin; at < end; ++at)
      chosen.multiply_row({columns.data(), left[at], left.columns}, table, out[at]);
  });
}

}  // namespace dpfm
