"""The classes that released pickles name, in the modules that had them then."""

import sys
from importlib import import_module
from types import ModuleType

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


def add_former_names() -> None:
    """Let plain ``pickle.load`` find those classes."""
    for former, (present, names) in _MOVED.items():
        module = sys.modules.setdefault(f"dpfm.{former}", ModuleType(f"dpfm.{former}"))
        for name in names:
            setattr(module, name, getattr(import_module(f"dpfm.{present}"), name))
