// One draw from the weights loadings[k] * weights[k], over all units of a layer.

// Unit k sits in lane k % kLanes. One uniform picks the lane, while another picks a unit in every
// lane at once; neither waits for the other, and nothing branches on the outcome.
inline int choose_unit(const float* loadings, const float* weights, float* scratch, int width,
                       int stride, std::uint64_t bits) {
  Floats lane_totals{};
  for (int at = 0; at < stride; at += kLanes)
    store(scratch + at, lane_totals += load(loadings + at) * load(weights + at));
  const Floats cut = lane_totals * (static_cast<int>(bits >> 40) * 0x1p-24f);
  Ints passed{};
  for (int at = 0; at < stride - kLanes; at += kLanes)
    passed = load(scratch + at) <= cut ? passed + 1 : passed;

  Floats total;
  const Floats running = running_sums(lane_totals, total);
  const Floats lane_cut = total * (static_cast<int>(bits & 0xffffff) * 0x1p-24f);
  const int lane = count_at_most(running, lane_cut) % kLanes;
  return std::min(passed[lane] * kLanes + lane, width - 1);  // min: against rounding
}
