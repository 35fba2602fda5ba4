"""Opening model files."""

from typing import Any

from dpfm._classifier import DPFMClassifier
from dpfm._estimator import DPFM
from dpfm._model.structure import with_tuples
from dpfm._support.archive import read_archive
from dpfm._support.files import PathLike, reporting_damage
from dpfm._support.upgrade.models import upgraded

_CLASSES = {"DPFM": DPFM, "DPFMClassifier": DPFMClassifier}


def load(path: PathLike) -> Any:
    """Open a saved model or a checkpoint, of this or any earlier release.

    Parameters
    ----------
    path : path
        A file that `DPFM.save` or `DPFM.fit` wrote. No code in it is run.

    Returns
    -------
    DPFM or DPFMClassifier
    """
    tree = read_archive(path)
    with reporting_damage(path):
        tree = upgraded(tree)
        model = _CLASSES[tree["class"]](**with_tuples(tree["settings"]))
        model._restore(tree)
    return model
