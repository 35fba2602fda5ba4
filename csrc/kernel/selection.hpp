// Which units a row has, and their counts, where the log likelihood is taken to be a quadratic.

class Selection {
 public:
  // The caller then fills in `curvature`, `pull` (curvature times the likeliest counts) and `odds`.
  void resize(int n_units) {
    size = n_units;
    curvature.assign(size * size, 0);
    for (auto* own : {&pull, &odds, &counts}) own->assign(size, 0);
  }

  // Takes in every unit, and then drops the least likely until all are likelier than not.
  // A unit with prior weight a, whose count is z standard errors above 0, has log odds of about
  // z^2 / 2 + log(a sqrt(2 pi) / z). `odds` has log a.
  void solve() {
    swept_ = curvature;
    counts = pull;
    is_in_.assign(size, true);
    for (int unit = 0; unit < size; ++unit) sweep(unit);
    for (int left = size; left > 0; --left) {
      int weakest = -1;
      double least = 0;
      for (int unit = 0; unit < size; ++unit) {
        if (!is_in_[unit]) continue;
        const double z = counts[unit] / std::sqrt(-swept_[unit * size + unit]);
        const double own = z > 0 ? z * z / 2 + odds[unit] + std::log(2.5 / std::max(z, 1.0))
                                 : z + std::min(odds[unit], 0.0) - 1;
        if (own < least) least = own, weakest = unit;
      }
      if (weakest < 0 || (left == 1 && counts[weakest] > 0)) break;
      sweep(weakest);
      is_in_[weakest] = false;
    }
    for (int unit = 0; unit < size; ++unit)
      counts[unit] = is_in_[unit] && counts[unit] > 0 ? std::min(counts[unit], 1e14) : 0;
  }

  int size = 0;
  std::vector<double> curvature, pull, odds, counts;

 private:
  // Goodnight's (1979) sweep operator. Among the units that are in, `swept_` is minus the inverse
  // of the curvature, and `counts` the solution. Sweeping a unit again takes it out.
  void sweep(int unit) {
    double* own = &swept_[unit * size];
    const double inverse = 1 / own[unit];
    for (int other = 0; other < size; ++other) {
      if (other == unit || !is_in_[other]) continue;
      double* line = &swept_[other * size];
      const double ratio = line[unit] * inverse;
      for (int at = 0; at < size; ++at) line[at] -= ratio * own[at];
      counts[other] -= ratio * counts[unit];
      line[unit] = ratio;
    }
    for (int at = 0; at < size; ++at) own[at] *= inverse;
    counts[unit] *= inverse;
    own[unit] = -inverse;
  }

  std::vector<double> swept_;
  std::vector<bool> is_in_;
};
