// One row's variables in one layer, unpacked for the sweeps of one call.

// A list of units, with room for all.
class Units {
 public:
  explicit Units(int stride) : units_(stride + kLanes) {}
  int* begin() { return units_.data(); }
  const int* begin() const { return units_.data(); }
  const int* end() const { return begin() + size_; }
  int operator[](int index) const { return units_[index]; }
  int size() const { return size_; }
  void resize(int size) { size_ = size; }

  void assign(const Units& other) {
    size_ = other.size_;
    for (int at = 0; at < size_; at += kLanes)
      std::memcpy(begin() + at, other.begin() + at, sizeof(Ints));
  }

 private:
  std::vector<int> units_;
  int size_ = 0;
};

// A set of units, listed in increasing order.
class UnitSet {
 public:
  explicit UnitSet(int stride) : stride_(stride), words_((stride + 63) / 64) {}
  void clear() {
    if (words_.size() <= 2)
      words_.front() = words_.back() = 0;
    else
      std::fill(words_.begin(), words_.end(), 0);
  }
  void insert(unsigned unit) { words_[unit / 64] |= std::uint64_t{1} << unit % 64; }
  void insert_lanes(unsigned first, std::uint64_t bits) {
    words_[first / 64] |= bits << first % 64;
  }

  void list(Units& units) const {
    int* next = units.begin();
    if (stride_ <= 8 * kLanes) {
      for (int at = 0; at < stride_; at += kLanes)
        next += store_chosen(next, at + lane_numbers(),
                             words_[at / 64] >> at % 64 & ((1u << kLanes) - 1));
    } else {  // most words of a wide set have few bits, so four are written without asking
      constexpr std::uint64_t kLastBit = std::uint64_t{1} << 63;
      for (int word = 0, size = static_cast<int>(words_.size()); word < size; ++word) {
        std::uint64_t bits = words_[word];
        int* const end = next + __builtin_popcountll(bits);
        do {
          for (int step = 0; step < 4; ++step, bits &= bits - 1)
            *next++ = word * 64 + __builtin_ctzll(bits | kLastBit);
        } while (bits);
        next = end;
      }
    }
    units.resize(static_cast<int>(next - units.begin()));
  }

 private:
  int stride_;
  std::vector<std::uint64_t> words_;
};

// The counts that a layer explains: the data in layer 0, what the layer below sent in the others.
struct Inputs {
  const std::int32_t* columns = nullptr;
  const std::int64_t* counts = nullptr;
  std::int64_t size = 0;
  std::int64_t total = 0;
};

// A row of a batch has a table of its own, with a line for each entry, and those for its columns.
struct BatchRow {
  std::int32_t number = 0;
  const std::int32_t* inputs = nullptr;        // of each entry
  const std::int32_t* token_inputs = nullptr;  // and of each token
  std::vector<std::int64_t> tables;            // each entry's tokens that are not repeats
  std::vector<std::uint8_t> blocks;            // of each entry
  // Blocks x factors: what a recorded sweep has assigned. The first block's is left to be inferred.
  std::vector<std::int64_t> assigned;
  std::int64_t n_factors = 0;

  void note_assigned(std::int32_t entry, int unit, std::int64_t count) {
    if (blocks[entry]) assigned[blocks[entry] * n_factors + unit] += count;
  }
};

static_assert(std::endian::native == std::endian::little);

struct LayerState {
  explicit LayerState(const Layer& layer)
      : layer(layer),
        loadings(layer.loadings),
        input_sums(layer.input_sums.data()),
        count(layer.stride + 1),
        flagged(layer.stride + 1),
        marked(layer.stride),
        units(layer.stride),
        drawn(layer.stride),
        theta(layer.stride),
        drive(layer.stride),
        open_chance(layer.stride),
        empty_weight(layer.stride),
        weight(layer.stride),
        floor(layer.stride),
        sent_counts(layer.stride),
        cumulative(layer.stride),
        scratch(layer.stride) {
    std::fill_n(&floor[0], layer.width, kWeightFloor);
  }

  void clear_counts() {
    for (const int unit : units) count[unit] = 0;
    units.resize(0);
    marked.clear();
  }

  void add_count(int unit, std::int64_t amount) {
    count[unit] += amount;
    marked.insert(unit);
  }

  // Counts the tokens by factor. Flags, unlike the bits of one word, need not wait for each other.
  void count_tokens() {
    std::int64_t* counts = count.data();
    std::uint8_t* flags = flagged.data();
    const std::uint16_t* own = tokens;
    const int repeats = layer.stride;  // a spare place takes them
    for (std::int64_t token = 0, size = inputs.total; token < size; ++token) {
      const int unit = std::min<int>(own[token], repeats);
      ++counts[unit];
      flags[unit] = 1;
    }
    for (int at = 0, stride = layer.stride; at < stride; at += 8) {
      std::uint64_t eight;
      std::memcpy(&eight, flags + at, 8);
      marked.insert_lanes(at, eight * 0x0102040810204080 >> 56);  // a bit from each byte
    }
    std::fill_n(flags, layer.stride, 0);
    counts[repeats] = 0;
  }

  // Makes room for an upper layer's tokens, and writes out each one's column.
  void list_tokens() {
    constexpr int kAhead = 4;  // written whatever the count, which is mostly less
    if (std::ssize(column_storage) < inputs.total + kLanes) {
      column_storage.resize(inputs.total + kLanes);
      token_storage.resize(inputs.total + kLanes);
    }
    tokens = token_storage.data();
    token_columns = column_storage.data();
    std::int32_t* next = column_storage.data();
    for (std::int64_t entry = 0; entry < inputs.size; ++entry) {
      std::fill_n(next, kAhead, inputs.columns[entry]);
      if (inputs.counts[entry] > kAhead)
        std::fill_n(next, inputs.counts[entry], inputs.columns[entry]);
      next += inputs.counts[entry];
    }
  }

  // sum(x): the inputs, less those that are repeats.
  std::int64_t assigned() const {
    if (!has_repeats) return inputs.total;
    std::int64_t total = 0;
    for (const int unit : units) total += count[unit];
    return total;
  }

  // weight = E[theta h] (c + E), given the counts.
  void set_weights() {
    std::copy_n(&empty_weight[0], layer.stride, &weight[0]);
    for (const int unit : units)
      if (count[unit]) weight[unit] = shape[unit] + static_cast<float>(count[unit]);
  }

  // The layer's input that one of the row's columns stands for.
  std::int32_t input(std::int32_t column) const { return batch ? batch->inputs[column] : column; }

  const Layer& layer;
  Matrix<const float> loadings;  // the layer's, or those of the row's batch
  const float* input_sums;
  BatchRow* batch = nullptr;
  Inputs inputs;
  std::uint16_t* tokens = nullptr;  // each input token's factor; null under the blocked kernel
  const std::int32_t* token_columns = nullptr;
  bool has_repeats = false;
  std::vector<float> places;  // then each token's, from 0, among those that it could repeat

  std::vector<std::int64_t> count;  // x
  std::vector<std::uint8_t> flagged;
  UnitSet marked;  // `units`, while it is being gathered
  Units units;     // those with x > 0, and those whose gate is open
  Units drawn;     // those with theta > 0
  Buffer theta;
  double rate = 1;      // c
  double exposure = 1;  // E: x ~ Poisson(theta E)
  double scale = 0;     // see kScale

  Buffer drive;                  // lambda, from the layer above
  const float* shape = nullptr;  // of theta's prior
  Buffer open_chance;            // P(h = 1 | x = 0)
  Buffer empty_weight;           // the weight of a unit with x = 0
  Buffer weight;
  Buffer floor;  // of weights; 0 in the padding

  std::vector<std::int64_t> sent_counts;  // by each of `units`
  std::vector<std::uint16_t> token_storage;
  std::vector<std::int32_t> column_storage;
  std::vector<float> likelihoods;  // in layer 0, each token's Psi[m][k], or 1 for a repeat
  std::vector<double> cumulative;
  Buffer scratch;
};
