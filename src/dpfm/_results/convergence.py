"""Split R-hat and effective sample size (Vehtari et al. 2021), and a plain test for drift."""

import numpy as np
import pandas as pd
from scipy import fft, stats

from dpfm._posterior import Posterior
from dpfm._utils.native import Array

FEWEST_ITERATIONS = 8

# Differences in log likelihood per token that would matter: over time, and between chains.
_PLAIN_DRIFT, _PLAIN_GAP = 0.1, 0.2


def _split(traces: Array) -> Array:
    half = traces.shape[1] // 2
    return np.vstack([traces[:, :half], traces[:, -half:]])


def _normal_scores(traces: Array) -> Array:
    ranks = stats.rankdata(traces).reshape(traces.shape)
    return stats.norm.ppf((ranks - 3 / 8) / (traces.size + 1 / 4))


def _variances(traces: Array) -> tuple[float, float]:
    """The variance within chains, and the estimate that adds the variance between them."""
    length, within = traces.shape[1], traces.var(axis=1, ddof=1).mean()
    return within, within * (length - 1) / length + traces.mean(axis=1).var(ddof=1)


def r_hat(traces: Array) -> float:
    """For chains by iterations: the larger of the rank-normalised R-hats of centre and spread."""
    halves, ratios = _split(traces), []
    for values in (halves, np.abs(halves - np.median(halves))):
        within, pooled = _variances(_normal_scores(values))
        ratios.append(1 if np.ptp(values) == 0 else pooled / within if within > 1e-20 else np.inf)
    return float(np.sqrt(max(ratios)))


def effective_size(traces: Array) -> float:
    """The bulk effective sample size, summing autocorrelations by Geyer's monotone pairs."""
    if np.ptp(_split(traces)) == 0:
        return float(traces.size)
    halves = _normal_scores(_split(traces))
    length = halves.shape[1]
    spectrum = fft.rfft(halves - halves.mean(axis=1, keepdims=True), 2 * length)
    covariances = fft.irfft(np.abs(spectrum) ** 2)[:, :length].mean(axis=0) / length
    within, pooled = _variances(halves)
    correlations = 1 - (within - covariances) / pooled
    correlations[0] = 1
    pairs = correlations[: (length - 1) // 2 * 2].reshape(-1, 2).sum(axis=1)
    last = int(np.argmax(np.append(pairs[:-1] <= 0, True)))
    time = 2 * np.minimum.accumulate(pairs[:last]).sum() - 1 + max(correlations[2 * last], 0)
    return float(halves.size / max(time, 1 / np.log10(halves.size)))


def sampled_traces(posterior: Posterior) -> dict[str, Array]:
    """Summaries that ignore how factors are numbered, as chains by iterations after burn-in."""
    frame = posterior.history.frame().query(f"iteration > {posterior.burn_in:d}")
    names = [name for name in frame if name.startswith(("log_likelihood", "units_per_row"))]
    return {name: frame[name].to_numpy().reshape(-1, len(posterior.chains)).T for name in names}


def diagnose(posterior: Posterior) -> pd.DataFrame:
    if posterior.n_iter - posterior.burn_in < FEWEST_ITERATIONS:
        raise ValueError(f"Diagnostics need {FEWEST_ITERATIONS} iterations after the burn-in.")
    lines = {
        name: (traces.mean(), traces.std(), r_hat(traces), effective_size(traces))
        for name, traces in sampled_traces(posterior).items()
    }
    return pd.DataFrame.from_dict(lines, orient="index", columns=["mean", "sd", "r_hat", "ess"])


def unsettled_reason(posterior: Posterior) -> str | None:
    """R-hat alone would always object: on a large corpus it sees negligible differences."""
    traces = sampled_traces(posterior)["log_likelihood"]
    if traces.shape[1] < FEWEST_ITERATIONS:
        return None
    quarter = traces.shape[1] // 4
    first, last = traces[:, :quarter], traces[:, -quarter:]
    gain = last.mean() - first.mean()
    noise = np.diff(traces).std()
    if gain > _PLAIN_DRIFT and gain > 4 * noise and r_hat(traces) > 1.3:
        return f"the log likelihood per token rose by {gain:.2f} while draws were being stored"
    gap = np.ptp(traces.mean(axis=1))
    if gap > max(_PLAIN_GAP, 4 * noise):
        return f"the chains' log likelihoods per token differ by {gap:.2f}"
    return None
