"""Deep Poisson factor models: topics, and topics of topics, in sparse counts."""

from dpfm import quality
from dpfm._classifier import DPFMClassifier
from dpfm._estimator import DPFM
from dpfm._loading import load
from dpfm._posterior import Layer
from dpfm._version import __version__

__all__ = ["DPFM", "DPFMClassifier", "Layer", "__version__", "load", "quality"]
