// Sufficient statistics. All are integers, so their sum does not depend on the order of the rows.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "matrix.hpp"

namespace dpfm {

// The rows of a layer's table of sums over data rows, which has a column for each factor.
enum Sum {
  kAssigned,         // x
  kTables,           // CRT(x, shape)
  kSent,             // the count sent to the layer above
  kOpen,             // h; under the gamma link, whether x > 0
  kShare,            // x / sum(x), in fixed point like those below
  kExposure,         // h log(1 + E / c)
  kUngatedExposure,  // log(1 + E / c)
  kSums
};

inline constexpr double kFixedPoint = 1 << 24;
inline constexpr double kLikelihoodPoint = 1 << 8;

// One table of counts for all threads, locked shard by shard.
class SharedCounts {
 public:
  SharedCounts(Matrix<std::int64_t> table, int threads) : table(table) {
    const auto wanted = static_cast<std::uint64_t>(std::clamp(4 * threads, 16, 256));
    shift = std::clamp(static_cast<int>(std::bit_width(table.size() / wanted)), 6, 32);
    locks = std::vector<std::mutex>((table.size() >> shift) + 1);
  }

  Matrix<std::int64_t> table;
  int shift;
  std::vector<std::mutex> locks;
};

// One thread's additions to SharedCounts, held back until a shard's worth is due.
class Tally {
 public:
  explicit Tally(SharedCounts& shared)
      : shared_(&shared),
        filled_(shared.locks.size()),
        pending_(new std::uint32_t[shared.locks.size() * kSpacing]) {}

  void add_one(std::int64_t input, int unit) {
    const std::int64_t cell = input * shared_->table.columns + unit;
    const std::int64_t shard = cell >> shared_->shift;
    pending_[shard * kSpacing + filled_[shard]] =
        static_cast<std::uint32_t>(cell - (shard << shared_->shift));
    if (++filled_[shard] == kCapacity) flush(shard);
  }

  void add(std::int64_t input, int unit, std::int64_t count) {
    if (count == 1) return add_one(input, unit);
    const std::int64_t cell = input * shared_->table.columns + unit;
    const std::scoped_lock guard(shared_->locks[cell >> shared_->shift]);
    shared_->table.data[cell] += count;
  }

  void flush() {
    for (std::size_t shard = 0; shard < filled_.size(); ++shard) flush(shard);
  }

 private:
  static constexpr int kCapacity = 2048;
  static constexpr int kSpacing = kCapacity + 16;  // keeps the buffers in different cache sets

  void flush(std::int64_t shard) {
    std::int64_t* cells = shared_->table.data + (shard << shared_->shift);
    const std::uint32_t* pending = &pending_[shard * kSpacing];
    const std::scoped_lock guard(shared_->locks[shard]);
    for (int index = 0; index < filled_[shard]; ++index) ++cells[pending[index]];
    filled_[shard] = 0;
  }

  SharedCounts* shared_;
  std::vector<int> filled_;
  std::unique_ptr<std::uint32_t[]> pending_;
};

// What one call adds up over its rows.
struct Statistics {
  std::vector<SharedCounts> counts;        // per layer: inputs x width
  std::vector<Matrix<std::int64_t>> sums;  // per layer: kSums x width
  std::int64_t log_likelihood = 0;
  std::mutex lock;  // of `sums` and `log_likelihood`
};

}  // namespace dpfm
