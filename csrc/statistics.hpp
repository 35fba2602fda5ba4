// Sufficient statistics. All are integers, so their sum does not depend on the order of the rows.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "matrix.hpp"
#include "rows.hpp"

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
  kScale,            // in layer 0, the E of a negative binomial
  kRate,             // in layer 0, c
  kSums
};

inline constexpr double kFixedPoint = 1 << 24;
inline constexpr double kLikelihoodPoint = 1 << 8;

// One table of counts for all threads, locked shard by shard.
class SharedCounts {
 public:
  // `additions` is about how many the table will get from all threads.
  SharedCounts(Matrix<std::int64_t> table, int threads, std::int64_t additions) : table(table) {
    const auto wanted = static_cast<std::uint64_t>(std::clamp(4 * threads, 16, 256));
    shift = std::clamp(static_cast<int>(std::bit_width(table.size() / wanted)), 6, 32);
    locks = std::vector<std::mutex>((table.size() >> shift) + 1);
    private_bytes =
        table.size() <= std::min<std::int64_t>(kMaxPrivateBytes, 4 * additions / threads);
  }

  void add(std::int64_t cell, std::int64_t count) {
    const std::scoped_lock guard(locks[cell >> shift]);
    table.data[cell] += count;
  }

  static constexpr std::int64_t kMaxPrivateBytes = 1 << 22;
  Matrix<std::int64_t> table;
  int shift;
  std::vector<std::mutex> locks;
  bool private_bytes;  // whether each thread counts in a table of its own, with a byte a cell
};

// Where a token will be counted, so that the cell can be fetched ahead. By default, nowhere.
struct TallyHint {
  std::uintptr_t bytes = 0;
  std::int64_t width = 0;
  [[gnu::always_inline]] void prefetch(std::int64_t input, int unit) const {
    if (bytes) __builtin_prefetch(reinterpret_cast<const void*>(bytes + input * width + unit));
  }
};

// One thread's additions to SharedCounts. A small table is counted in private bytes, which stay in
// cache and pass on their overflow. For a large one, additions wait until a shard's worth is due.
class Tally {
 public:
  explicit Tally(SharedCounts& shared) : shared_(&shared), filled_(shared.locks.size()) {
    if (shared.private_bytes)
      bytes_.resize(shared.table.size());
    else
      pending_.reset(new std::uint32_t[shared.locks.size() * kSpacing]);
  }

  void add(std::int64_t input, int unit, std::int64_t count) {
    const std::int64_t cell = input * shared_->table.columns + unit;
    if (bytes_.empty()) return count > 1 ? shared_->add(cell, count) : hold(cell);
    const std::int64_t sum = bytes_[cell] + count;
    bytes_[cell] = static_cast<std::uint8_t>(sum);
    if (sum > 255) shared_->add(cell, sum - bytes_[cell]);
  }

  // A repeat adds 0 to some cell, since a branch on it could not be foreseen.
  template <bool kRepeats>
  void add_tokens(const std::int32_t* inputs, const std::uint16_t* units, std::int64_t size) {
    const std::int64_t width = shared_->table.columns;
    std::uint8_t* bytes = bytes_.empty() ? nullptr : bytes_.data();
    for (std::int64_t token = 0; token < size; ++token) {
      const int one = !kRepeats || units[token] != kRepeat;
      const std::int64_t cell = inputs[token] * width + (units[token] & -one);
      if (!bytes) {
        hold(cell, one);
      } else {
        const int sum = bytes[cell] + one;
        bytes[cell] = static_cast<std::uint8_t>(sum);
        if (sum == 256) shared_->add(cell, 256);
      }
    }
  }

  // A layer of up to kNarrow factors can be counted by whole vectors, in a private table of that
  // width. Each call allows one more data row to add up to 512 to each cell.
  static constexpr int kNarrow = 16, kMostNarrowInputs = 1 << 17;
  std::int32_t* narrow_row() {
    if (++narrow_rows_ % (1 << 21) == 0) flush_narrow();
    narrow_.resize(shared_->table.rows * kNarrow);
    return narrow_.data();
  }

  TallyHint hint() const {
    return {reinterpret_cast<std::uintptr_t>(bytes_.data()), shared_->table.columns};
  }

  void flush() {
    for (std::size_t shard = 0; shard < filled_.size(); ++shard) flush(shard);
    flush_narrow();
  }

 private:
  static constexpr int kCapacity = 1024;
  static constexpr int kSpacing = kCapacity + 16;  // keeps the buffers in different cache sets

  void hold(std::int64_t cell, int one = 1) {
    const std::int64_t shard = cell >> shared_->shift;
    pending_[shard * kSpacing + filled_[shard]] =
        static_cast<std::uint32_t>(cell - (shard << shared_->shift));
    if ((filled_[shard] += one) == kCapacity) flush(shard);
  }

  void flush(std::int64_t shard) {
    const std::int64_t first = shard << shared_->shift;
    const std::int64_t end = std::min<std::int64_t>((shard + 1) << shared_->shift, bytes_.size());
    std::int64_t* __restrict cells = shared_->table.data;
    const std::uint8_t* __restrict bytes = bytes_.data();
    const std::scoped_lock guard(shared_->locks[shard]);
    for (std::int64_t cell = first; cell < end; ++cell) cells[cell] += bytes[cell];
    for (int index = 0; index < filled_[shard]; ++index)
      ++cells[first + pending_[shard * kSpacing + index]];
    filled_[shard] = 0;
  }

  void flush_narrow() {
    const Matrix<std::int64_t> table = shared_->table;
    std::unique_lock<std::mutex> guard;
    for (std::int64_t input = 0; input < std::ssize(narrow_) / kNarrow; ++input)
      for (int unit = 0; unit < std::min<std::int64_t>(kNarrow, table.columns); ++unit) {
        const std::int64_t cell = input * table.columns + unit;
        if (std::mutex& lock = shared_->locks[cell >> shared_->shift]; guard.mutex() != &lock) {
          if (guard) guard.unlock();
          guard = std::unique_lock(lock);
        }
        table.data[cell] += narrow_[input * kNarrow + unit];
      }
    narrow_.clear();
  }

  SharedCounts* shared_;
  std::vector<std::int32_t> narrow_;
  std::int64_t narrow_rows_ = 0;
  std::vector<std::uint8_t> bytes_;
  std::vector<int> filled_;
  std::unique_ptr<std::uint32_t[]> pending_;
};

// What one call adds up over its rows.
struct Statistics {
  std::vector<SharedCounts> counts;        // per layer: inputs x width
  std::vector<Matrix<std::int64_t>> sums;  // per layer: kSums x width
  Matrix<std::int64_t> by_batch;           // batches x (inputs, then each block's factors)
  std::array<std::mutex, 64> batch_locks;
  std::int64_t log_likelihood = 0;
  std::mutex lock;  // of `sums` and `log_likelihood`
};

}  // namespace dpfm
