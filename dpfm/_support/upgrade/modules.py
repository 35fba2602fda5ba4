"""The classes that released pickles name, in the modules that had them then."""

import sys
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

# Each former module, the one that has its classes now, and their names.
_MOVED = {
    "_counts": ("_rows.counts", ["Counts", "Columns"]),
    "_draws": ("_model.draws", ["Draw", "SparseLoadings"]),
    "_evidence": ("_decision.evidence", ["EvidenceRule"]),
    "_history": ("_model.history", ["History"]),
    "_known_topics": ("_settings.known_topics", ["KnownTopics"]),
    "_model": ("_model.structure", ["Parameters", "Structure"]),
    "_posterior": ("_model.posterior", ["Layer", "Posterior"]),
    "_recipe": ("_model.recipe", ["Recipe"]),
}


def _moved_class(former: str, name: str) -> Any:
    present, names = _MOVED[former]
    if name not in names:
        raise AttributeError(f"module 'dpfm.{former}' has no attribute {name!r}")
    return getattr(import_module(f"dpfm.{present}"), name)


def add_former_names() -> None:
    """Let plain ``pickle.load`` find those classes. None is imported until then."""
    for former in _MOVED:
        path = f"dpfm.{former}"
        if path not in sys.modules:
            sys.modules[path] = import_module(path) if find_spec(path) else ModuleType(path)
        vars(sys.modules[path])["__getattr__"] = partial(_moved_class, former)
