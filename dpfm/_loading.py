"""Opening model files."""

from typing import Any

from dpfm._archive import read_archive
from dpfm._classifier import DPFMClassifier
from dpfm._estimator import DPFM
from dpfm._utils.files import PathLike, reporting_damage

_CLASSES = {"DPFM": DPFM, "DPFMClassifier": DPFMClassifier}


def load(path: PathLike) -> Any:
    """Open a saved `DPFM` or `DPFMClassifier`, or a checkpoint. No code in the file is run."""
    tree = read_archive(path)
    with reporting_damage(path):
        settings: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in tree["settings"].items()
        }
        model = _CLASSES[tree["class"]](**settings)
        model._restore(tree)
    return model
