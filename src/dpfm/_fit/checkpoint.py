"""Saving a run, and going on from it once it is known to be the same fit."""

import hashlib
import json
from dataclasses import fields, replace
from typing import Any

import numpy as np

from dpfm._archive import read_archive
from dpfm._fit.run import Run
from dpfm._posterior import Posterior
from dpfm._upgrade.models import upgraded
from dpfm._utils.files import PathLike, reporting_damage
from dpfm._utils.native import stream_key

_TOO_LONG_TO_SHOW = dict.fromkeys(["rows", "source", "side"], "data") | {
    name: name for name in ("partitions", "kinds", "keywords", "fixed_topics")
}


def _identity(run: Run) -> dict[str, Any]:
    """All that shapes a chain, as JSON would give it back."""
    names = [own.name for own in fields(run.settings) if not own.metadata["free"]]
    fixed = {name: getattr(run.settings, name) for name in names} | run.fingerprints()
    groups = run.columns.groups
    fixed["kinds"] = None if groups is None else stream_key(*groups)
    if known := run.settings.fixed_topics:
        fixed["fixed_topics"] = hashlib.sha256(repr(known[:-1]).encode() + known.cells).hexdigest()

    def plain(value: Any) -> Any:
        return value.tolist() if isinstance(value, np.ndarray | np.generic) else "an object"

    return json.loads(json.dumps(fixed | {"side": run.source.side.digest}, default=plain))


def run_tree(run: Run) -> dict[str, Any]:
    """Its identity lists, for each item, the values with which the fit may be resumed."""
    identity = {name: [value] for name, value in _identity(run).items()}
    return run.tree() | {"identity": identity, "withheld": run.source.side.withheld}


def resume(run: Run, earlier: Run | PathLike, threads: int) -> None:
    """Go on from an interrupted run or from a checkpoint."""
    if isinstance(earlier, Run):
        tree, posterior, origin = run_tree(earlier), earlier.posterior(), "this model"
    else:
        saved, origin = read_archive(earlier), str(earlier)
        if "run" not in saved:
            raise ValueError(
                f"{origin} is a saved model, not a checkpoint, so it cannot be resumed."
            )
        with reporting_damage(origin):
            saved = upgraded(saved)
            tree, posterior = saved["run"], Posterior.from_tree(saved["posterior"])
    _require_same_fit(tree["identity"], run, origin)
    if tree["withheld"] is not None:
        run.source.side = replace(run.source.side, withheld=tree["withheld"])
    with reporting_damage(origin):
        run.restore(tree, posterior, threads)


def _require_same_fit(earlier: dict[str, list[Any]], run: Run, origin: str) -> None:
    identity = _identity(run)
    # Older checkpoints have no fixed topics, and may know the rows by the source's fingerprint.
    for name, allowed in ({"fixed_topics": [None]} | earlier).items():
        now = identity.get(name)
        if name == "source" and name not in identity:
            now = run.source.digest
        if now in allowed or repr(now) == repr(allowed[0]):  # NaN equals itself
            continue
        change = f"{name}={allowed[0]!r}, not {now!r}"
        if name in _TOO_LONG_TO_SHOW:
            change = f"other {_TOO_LONG_TO_SHOW[name]}"
        raise ValueError(
            f"Cannot resume: {origin} was fitted with {change}. Use the same data and settings, "
            "or start afresh with resume=False."
        )
