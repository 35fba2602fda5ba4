"""Saving a run, and going on from it once it is known to be the same fit."""

import hashlib
import json
from dataclasses import replace
from typing import Any

import numpy as np

from dpfm._fit.run import Run
from dpfm._model.history import History
from dpfm._model.posterior import Posterior
from dpfm._rows.thinning import Thinning
from dpfm._settings.declaring import declarations
from dpfm._support.archive import read_archive
from dpfm._support.arrays import stream_key
from dpfm._support.files import PathLike, reporting_damage
from dpfm._support.upgrade.models import upgraded

# What a message calls the items of a fit's identity that are too long to show.
_LONG_ITEMS = {
    "rows": "data",
    "source": "data",
    "side": "data beside the counts: embeddings, labels or batches",
    "partitions": "partitions",
    "kinds": "kinds",
    "keywords": "keywords",
    "fixed_topics": "fixed_topics",
}


def _identity(run: Run) -> dict[str, Any]:
    """All that shapes a chain, as JSON would give it back."""
    settings, kinds = run.settings, run.columns.groups
    items = {
        name: getattr(settings, name)
        for name, declared in declarations(settings).items()
        if not declared.may_change_on_resume
    }
    items |= run.fingerprints()
    items["kinds"] = None if kinds is None else stream_key(*kinds)
    items["side"] = run.source.annotations.digest
    known = settings.fixed_topics
    if known is not None:
        labels = repr((known.names, known.column_names, known.groups))
        items["fixed_topics"] = hashlib.sha256(labels.encode() + known.cells).hexdigest()
    return json.loads(json.dumps(items, default=_plain))


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else "an object"


def run_tree(run: Run) -> dict[str, Any]:
    """What a checkpoint holds of a run.

    Its identity lists, for each item, the values with which the fit may be resumed.
    """
    identity = {name: [value] for name, value in _identity(run).items()}
    labels, thinning = run.source.annotations.labels, run.source.annotations.thinning
    withheld = None if labels is None else labels.withheld
    return run.tree() | {"identity": identity, "withheld": withheld, "thinning": thinning}


def resume_from_memory(run: Run, earlier: Run, threads: int) -> None:
    """Let a new run go on from an interrupted one."""
    _resume(run, run_tree(earlier), earlier.posterior(), "this model", threads)


def resume_from_file(run: Run, path: PathLike, model: Posterior | None, threads: int) -> None:
    """Let a new run go on from a checkpoint.

    If the ``model`` that is being fitted came from the same fit, and is no older, its edits last.
    """
    saved = read_archive(path)
    if "run" not in saved:
        raise ValueError(f"{path} is a saved model, not a checkpoint, so it cannot be resumed.")
    with reporting_damage(path):
        saved = upgraded(saved)
        posterior = Posterior.from_tree(saved["posterior"])
    if model is not None and _begins_with(model.history, posterior.history):
        posterior = replace(posterior, given_names=model.given_names, curated=model.curated)
    _resume(run, saved["run"], posterior, str(path), threads)


def _begins_with(history: History, beginning: History) -> bool:
    """Whether one history goes on from another. Their seconds tell one fit from any other."""
    return history.values.tobytes().startswith(beginning.values.tobytes())


def _resume(
    run: Run, tree: dict[str, Any], posterior: Posterior, origin: str, threads: int
) -> None:
    _require_same_fit(tree["identity"], run, origin)
    annotations = run.source.annotations
    if annotations.labels is not None and tree["withheld"] is not None:
        labels = replace(annotations.labels, withheld=tree["withheld"])
        annotations = replace(annotations, labels=labels)
    with reporting_damage(origin):
        thinning = None if tree["thinning"] is None else Thinning(*tree["thinning"])
        run.source.annotations = replace(annotations, thinning=thinning)
        run.restore(tree, posterior, threads)


def _require_same_fit(earlier: dict[str, list[Any]], run: Run, origin: str) -> None:
    # Any run can be known by its source's own digest, whichever fingerprints it saves itself.
    identity = {"source": run.source.digest} | _identity(run)
    for name, allowed in earlier.items():
        now = identity.get(name)
        if now in allowed or repr(now) == repr(allowed[0]):  # NaN equals itself
            continue
        change = f"{name}={allowed[0]!r}, not {now!r}"
        if name in _LONG_ITEMS:
            change = f"other {_LONG_ITEMS[name]}"
        raise ValueError(
            f"Cannot resume: {origin} was fitted with {change}. Use the same data and settings, "
            "or start afresh with resume=False."
        )
