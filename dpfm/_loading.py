"""Opening model files."""

from typing import Any

from dpfm._archive import PathLike, read_archive, reporting_damage
from dpfm._estimator import DPFM


def load(path: PathLike) -> DPFM:
    """Open a saved model or a checkpoint. No code in the file is run."""
    tree = read_archive(path)
    with reporting_damage(path):
        settings: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in tree["settings"].items()
        }
        model = {"DPFM": DPFM}[tree["class"]](**settings)
        model._restore(tree)
    return model
