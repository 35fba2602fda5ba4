"""Split R-hat and effective sample size (Vehtari et al. 2021), and a plain test for drift."""

import numpy as np
import pandas as pd
from scipy import fft, stats

from dpfm._model.posterior import Posterior
from dpfm._support.arrays import Array

FEWEST_ITERATIONS = 8

# Differences in log likelihood per token that would matter.
_PLAIN_DRIFT = 0.1  # over time
_PLAIN_GAP = 0.2  # between chains


def _split(traces: Array) -> Array:
    """The first and second halves of the chains, as twice as many chains."""
    half = traces.shape[1] // 2
    return np.vstack([traces[:, :half], traces[:, -half:]])


def _normal_scores(traces: Array) -> Array:
    """The standard normal quantile of each value's rank among all the values."""
    ranks = stats.rankdata(traces).reshape(traces.shape)
    return stats.norm.ppf((ranks - 3 / 8) / (traces.size + 1 / 4))


def _variances(traces: Array) -> tuple[float, float]:
    """The variance within chains, and the estimate that adds the variance between them."""
    length = traces.shape[1]
    within = traces.var(axis=1, ddof=1).mean()
    between = traces.mean(axis=1).var(ddof=1)
    return within, within * (length - 1) / length + between


def _variance_ratio(traces: Array) -> float:
    """The square of the rank-normalised R-hat."""
    if np.ptp(traces) == 0:
        return 1
    within, pooled = _variances(_normal_scores(traces))
    return pooled / within if within > 1e-20 else np.inf


def r_hat(traces: Array) -> float:
    """The larger of the rank-normalised R-hats of centre and spread, for chains by iterations."""
    halves = _split(traces)
    deviations = np.abs(halves - np.median(halves))
    return float(np.sqrt(max(_variance_ratio(halves), _variance_ratio(deviations))))


def _autocorrelations(traces: Array) -> Array:
    """The autocorrelation at each lag, estimated from all the chains together."""
    length = traces.shape[1]
    spectrum = fft.rfft(traces - traces.mean(axis=1, keepdims=True), 2 * length)
    covariances = fft.irfft(np.abs(spectrum) ** 2)[:, :length].mean(axis=0) / length
    within, pooled = _variances(traces)
    correlations = 1 - (within - covariances) / pooled
    correlations[0] = 1
    return correlations


def effective_size(traces: Array) -> float:
    """The bulk effective sample size, summing autocorrelations by Geyer's monotone pairs."""
    halves = _split(traces)
    if np.ptp(halves) == 0:
        return float(traces.size)
    correlations = _autocorrelations(_normal_scores(halves))
    n_pairs = (len(correlations) - 1) // 2
    pair_sums = correlations[: 2 * n_pairs].reshape(-1, 2).sum(axis=1)
    n_positive = int(np.argmax(np.append(pair_sums[:-1] <= 0, True)))
    monotone_sums = np.minimum.accumulate(pair_sums[:n_positive])
    correlation_time = 2 * monotone_sums.sum() - 1 + max(correlations[2 * n_positive], 0)
    return float(halves.size / max(correlation_time, 1 / np.log10(halves.size)))


def sampled_traces(posterior: Posterior) -> dict[str, Array]:
    """Summaries that ignore how factors are numbered, as chains by iterations after burn-in."""
    frame = posterior.history.frame().query(f"iteration > {posterior.burn_in:d}")
    names = [name for name in frame if name.startswith(("log_likelihood", "units_per_row"))]
    return {name: frame[name].to_numpy().reshape(-1, len(posterior.chains)).T for name in names}


def diagnose(posterior: Posterior) -> pd.DataFrame:
    """The mean, standard deviation, R-hat and effective size of each of the `sampled_traces`."""
    if posterior.n_iter - posterior.burn_in < FEWEST_ITERATIONS:
        raise ValueError(f"Diagnostics need {FEWEST_ITERATIONS} iterations after the burn-in.")
    lines = {
        name: (traces.mean(), traces.std(), r_hat(traces), effective_size(traces))
        for name, traces in sampled_traces(posterior).items()
    }
    return pd.DataFrame.from_dict(lines, orient="index", columns=["mean", "sd", "r_hat", "ess"])


def unsettled_reason(posterior: Posterior) -> str | None:
    """Why the fit has plainly not settled, or None if there is no such sign.

    R-hat alone would always object: on a large corpus it sees negligible differences.
    """
    traces = sampled_traces(posterior)["log_likelihood"]
    if traces.shape[1] < FEWEST_ITERATIONS:
        return None
    quarter = traces.shape[1] // 4
    gain = traces[:, -quarter:].mean() - traces[:, :quarter].mean()
    noise = np.diff(traces).std()
    if gain > _PLAIN_DRIFT and gain > 4 * noise and r_hat(traces) > 1.3:
        return f"the log likelihood per token rose by {gain:.2f} while draws were being stored"
    gap = np.ptp(traces.mean(axis=1))
    if gap > max(_PLAIN_GAP, 4 * noise):
        return f"the chains' log likelihoods per token differ by {gap:.2f}"
    return None
