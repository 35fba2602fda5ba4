// Views of arrays that the caller owns, and the checks made on them.
#pragma once

#include <cstdint>
#include <span>
#include <stdexcept>
#include <vector>

namespace dpfm {

// Arrays over factors are padded with zeros to whole cache lines, so kernels need no tail loop.
inline constexpr int kPadding = 16;
inline constexpr int kMaxWidth = 65535;

constexpr int padded(int width) { return (width + kPadding - 1) / kPadding * kPadding; }

inline void require(bool holds, const char* message) {
  if (!holds) throw std::invalid_argument(message);
}

template <class T>
struct Matrix {
  T* data = nullptr;
  std::int64_t rows = 0;
  std::int64_t columns = 0;

  T* operator[](std::int64_t row) const { return data + row * columns; }
  std::int64_t size() const { return rows * columns; }
  bool has_shape(std::int64_t n_rows, std::int64_t n_columns) const {
    return rows == n_rows && columns == n_columns;
  }
};

// Zeroed floats that start on a cache line.
class Buffer {
 public:
  explicit Buffer(std::size_t size) : storage_(size + kPadding) {
    const auto address = reinterpret_cast<std::uintptr_t>(storage_.data());
    data_ = storage_.data() + (0 - address) % 64 / sizeof(float);
  }
  Buffer(Buffer&&) = default;
  Buffer& operator=(Buffer&&) = default;
  operator float*() const { return data_; }

 private:
  std::vector<float> storage_;
  float* data_;
};

inline void require_offsets(std::span<const std::int64_t> offsets, std::size_t entries) {
  require(!offsets.empty() && offsets.front() == 0 &&
              offsets.back() == static_cast<std::int64_t>(entries),
          "row offsets must run from 0 to the number of entries");
  for (std::size_t row = 1; row < offsets.size(); ++row)
    require(offsets[row - 1] <= offsets[row], "row offsets must not decrease");
}

template <class T>
void require_indices(std::span<const T> indices, std::int64_t limit) {
  bool inside = true;
  for (const std::int64_t index : indices) inside &= index >= 0 && index < limit;
  require(inside, "an index is out of range");
}

}  // namespace dpfm
