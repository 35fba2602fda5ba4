"""Finding the state that a fit resumes from, and checking that it is the same fit."""

import json
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from dpfm._archive import read_archive
from dpfm._fit.run import Method, Run
from dpfm._model import Structure
from dpfm._posterior import Posterior
from dpfm._settings import USUAL_ETA
from dpfm._timetable import Timetable
from dpfm._utils.files import PathLike, reporting_damage


@dataclass
class Saved:
    """A run as a checkpoint holds it."""

    origin: PathLike
    posterior: Posterior
    timetable: Timetable
    state: dict[str, Any]

    @classmethod
    def from_file(cls, path: PathLike) -> Self:
        tree = read_archive(path)
        if "run" not in tree:
            raise ValueError(f"{path} is a saved model, not a checkpoint, so it cannot be resumed.")
        with reporting_damage(path):
            timetable = Timetable(**tree["run"]["timetable"])
            return cls(path, Posterior.from_tree(tree["posterior"]), timetable, tree["run"])

    def restore(self, run: Run, threads: int) -> None:
        with reporting_damage(self.origin):
            run.restore(self.state, self.posterior, threads)


def identify(settings: dict[str, Any], structure: Structure, data: str) -> dict[str, Any]:
    """All that shapes a chain, as JSON would give it back."""
    free = {
        "max_iter",
        "n_jobs",
        "verbose",
        "output_layer",
        "transform_sweeps",
        "predict_sweeps",
        "evaluate_every",
        "n_iter_no_change",
        "decision",
        "decision_penalty",
    }
    fixed = {name: value for name, value in settings.items() if name not in free}
    fixed |= {"layers": structure.widths, "data": data}

    def plain(value: Any) -> Any:
        return value.tolist() if isinstance(value, np.ndarray | np.generic) else "an object"

    return json.loads(json.dumps(fixed, default=plain))


def migrated(earlier: dict[str, Any], now: dict[str, Any], method: Method) -> dict[str, Any]:
    """In format 1, Gibbs used the source's own fingerprint, and eta's default was a number."""
    changes = {}
    if earlier.get("data") != now["data"] and earlier.get("data") == method.source.fingerprint():
        changes["data"] = now["data"]
    if (earlier.get("eta"), now["eta"]) == (USUAL_ETA, "auto"):
        changes["eta"] = "auto"
    return earlier | changes


def require_same_fit(earlier: dict[str, Any], now: dict[str, Any], origin: PathLike) -> None:
    """Settings that the earlier version did not have are not compared."""
    for name, value in earlier.items():
        if now.get(name) == value or repr(now.get(name)) == repr(value):  # NaN equals itself
            continue
        change = "other data" if name == "data" else f"{name}={value!r}, not {now.get(name)!r}"
        raise ValueError(
            f"Cannot resume: {origin} was fitted with {change}. Use the same data and settings, "
            "or start afresh with resume=False."
        )
