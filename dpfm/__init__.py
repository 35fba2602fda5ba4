"""Deep Poisson factor models: topics, and topics of topics, in sparse counts."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if find_spec("dpfm._core") is None:
    raise ImportError(f"{__path__[0]} is not built. Run `pip install .` in the folder above it.")

from dpfm._model.core_setup import set_up_core
from dpfm._support.upgrade.modules import add_former_names
from dpfm._version import __version__

if TYPE_CHECKING:
    from dpfm import plot, quality
    from dpfm._classifier import DPFMClassifier
    from dpfm._estimator import DPFM
    from dpfm._loading import load
    from dpfm._model.posterior import Layer
    from dpfm._rows.counts import Counts
    from dpfm._tools.read import convert, read

__all__ = [
    "DPFM",
    "Counts",
    "DPFMClassifier",
    "Layer",
    "__version__",
    "convert",
    "load",
    "plot",
    "quality",
    "read",
]

# A name is imported when it is first asked for, since scikit-learn and pandas take a second.
_HOMES = {
    "DPFM": "_estimator",
    "DPFMClassifier": "_classifier",
    "Counts": "_rows.counts",
    "Layer": "_model.posterior",
    "load": "_loading",
    "convert": "_tools.read",
    "read": "_tools.read",
}

set_up_core()
add_former_names()

if not TYPE_CHECKING:  # or a type checker would take any name for one of the package's

    def __getattr__(name: str) -> Any:
        if name in _HOMES:
            return getattr(import_module(f"dpfm.{_HOMES[name]}"), name)
        if name in ("plot", "quality"):
            return import_module(f"dpfm.{name}")
        raise AttributeError(f"module 'dpfm' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
