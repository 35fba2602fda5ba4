"""Checking the estimators' settings, and resolving their defaults."""

import secrets
from collections.abc import Sequence
from typing import Any

import numpy as np

from dpfm import _core
from dpfm._model import Structure
from dpfm._utils.checks import one_of, real_number, whole_number

MAX_DEPTH = 32
MAX_ROWS = 10**12
MAX_SWEEPS = 1000
USUAL_ETA = 0.05
ETA_RANGE = (1e-6, 1e6)


def _is_sequence(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim == 1
    return isinstance(value, Sequence) and not isinstance(value, str)


def layer_widths(layers: Any) -> tuple[int, ...]:
    widths = layers if _is_sequence(layers) else [layers]
    if not 1 <= len(widths) <= MAX_DEPTH:
        raise ValueError(f"layers must give 1 to {MAX_DEPTH} widths, such as (128, 64).")
    return tuple(whole_number("Each of layers", width, 1, _core.MAX_WIDTH) for width in widths)


def _eta_per_layer(eta: Any, widths: tuple[int, ...], n_features: int) -> tuple[float, ...]:
    if isinstance(eta, str):
        one_of("eta, if not a number,", eta, "auto", "1/K", "learn")
        if eta == "1/K":
            return tuple(1 / width for width in widths)
        # A topic's prior has the weight of eta M tokens. Past a thousand, it drowns small topics.
        return tuple(
            float(np.clip(1000 / n, ETA_RANGE[0], USUAL_ETA)) for n in (n_features, *widths[:-1])
        )
    values = eta if _is_sequence(eta) else [eta] * len(widths)
    if len(values) != len(widths):
        raise ValueError(f"eta has {len(values)} values for {len(widths)} layers.")
    return tuple(real_number("eta", value, *ETA_RANGE) for value in values)


def _fixed_rates(b: Any, depth: int, link: str) -> tuple[float, ...]:
    if b is None:
        return (0.0,) + (0.0 if link == "gamma" else 1.0,) * (depth - 1)
    b = real_number("b", b, 1e-3, 1 - 1e-3)
    return ((1 - b) / b,) * depth


def resolve_structure(settings: dict[str, Any], n_features: int) -> Structure:
    widths = layer_widths(settings["layers"])
    whole_number("output_layer", settings["output_layer"], 0, len(widths) - 1)
    link = one_of("link", settings["link"], "bernoulli", "gamma")
    return Structure(
        n_features=int(n_features),
        widths=widths,
        eta=_eta_per_layer(settings["eta"], widths, n_features),
        fixed_rates=_fixed_rates(settings["b"], len(widths), link),
        link=link,
        learns_eta=isinstance(settings["eta"], str) and settings["eta"] == "learn",
        kernel=one_of("kernel", settings["kernel"], "auto", "collapsed", "blocked"),
    )


def check_run_settings(settings: dict[str, Any]) -> None:
    one_of("inference", settings["inference"], "gibbs", "svi")
    one_of("merge_duplicates", settings["merge_duplicates"], True, False)
    one_of("verbose", settings["verbose"], "auto", True, False)
    one_of("shuffle", settings["shuffle"], True, False)
    whole_number("n_chains", settings["n_chains"], 1, 1000)
    for name in ("n_draws", "batch_size", "evaluate_every"):
        whole_number(name, settings[name], 1)
    for name in ("transform_sweeps", "predict_sweeps", "local_sweeps"):
        if name != "local_sweeps" or settings[name] is not None:
            whole_number(name, settings[name], 1, MAX_SWEEPS)
    for name in ("max_iter", "burn_in", "n_iter_no_change", "total_samples"):
        if settings[name] is not None:
            whole_number(name, settings[name], int(name != "burn_in"), MAX_ROWS)
    check_n_jobs(settings["n_jobs"])


def check_n_jobs(n_jobs: Any) -> None:
    if n_jobs is not None and whole_number("n_jobs", n_jobs, -1024, 1024) == 0:
        raise ValueError("n_jobs cannot be 0; use None for every core.")


def resolve_seed(random_state: Any) -> int:
    if random_state is None:
        return secrets.randbits(63)
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(7), "little")
    return whole_number("random_state", random_state, 0, 2**64 - 1)
