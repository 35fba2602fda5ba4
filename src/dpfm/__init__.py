"""Deep Poisson factor models: topics, and topics of topics, in sparse counts."""

from dpfm import plot, quality
from dpfm._classifier import DPFMClassifier
from dpfm._counts import Counts
from dpfm._estimator import DPFM
from dpfm._loading import load
from dpfm._posterior import Layer
from dpfm._read import convert, read
from dpfm._upgrade.modules import add_former_names
from dpfm._version import __version__

add_former_names()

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
