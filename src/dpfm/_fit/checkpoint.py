"""Saving a run, and going on from it once it is known to be the same fit."""

import json
from dataclasses import fields
from typing import Any

import numpy as np

from dpfm._archive import read_archive
from dpfm._fit.run import Run
from dpfm._posterior import Posterior
from dpfm._settings import USUAL_ETA
from dpfm._upgrade.models import upgraded
from dpfm._utils.files import PathLike, reporting_damage
from dpfm._utils.native import stream_key


def _identity(run: Run) -> dict[str, Any]:
    """All that shapes a chain, as JSON would give it back."""
    names = [own.name for own in fields(run.settings) if not own.metadata["free"]]
    fixed = {name: getattr(run.settings, name) for name in names} | {"data": run.fingerprint}
    groups = run.source.columns.groups
    fixed["kinds"] = None if groups is None else stream_key(*groups)

    def plain(value: Any) -> Any:
        return value.tolist() if isinstance(value, np.ndarray | np.generic) else "an object"

    return json.loads(json.dumps(fixed, default=plain))


def run_state(run: Run) -> dict[str, Any]:
    return run.state() | {"identity": _identity(run)}


def resume(run: Run, earlier: Run | PathLike, threads: int) -> None:
    """Go on from an interrupted run or from a checkpoint."""
    if isinstance(earlier, Run):
        _require_same_fit(_identity(earlier), run, "this model")
        return run.restore(earlier.state(), earlier.posterior(), threads)
    tree = read_archive(earlier)
    if "run" not in tree:
        raise ValueError(f"{earlier} is a saved model, not a checkpoint, so it cannot be resumed.")
    with reporting_damage(earlier):
        tree = upgraded(tree)
    _require_same_fit(tree["run"]["identity"], run, earlier)
    with reporting_damage(earlier):
        run.restore(tree["run"], Posterior.from_tree(tree["posterior"]), threads)


def _require_same_fit(earlier: dict[str, Any], run: Run, origin: PathLike) -> None:
    """Settings that the earlier version did not have are not compared."""
    side = run.source.side
    if side.whole and earlier["data"].endswith(side.whole.digest):  # 0.2.0 withheld no labels
        run.fingerprint = run.fingerprint.removesuffix(side.digest) + side.whole.digest
        run.source.side = side.whole
    identity = _identity(run)
    for name, value in earlier.items():
        now = identity.get(name)
        if now == value or repr(now) == repr(value):  # NaN equals itself
            continue
        # These were once the defaults, and in format 1 Gibbs used the source's own fingerprint.
        if now == "auto" and (name, value) in [("eta", USUAL_ETA), ("likelihood", "poisson")]:
            continue
        if name == "data" and value == run.source.fingerprint():
            continue
        is_long = name in ("data", "kinds", "keywords")
        change = f"other {name}" if is_long else f"{name}={value!r}, not {now!r}"
        raise ValueError(
            f"Cannot resume: {origin} was fitted with {change}. Use the same data and settings, "
            "or start afresh with resume=False."
        )
