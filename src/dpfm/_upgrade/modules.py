"""The modules that released pickles name, under the names that they had then."""

import sys
from importlib import import_module

_MOVED = {
    "dpfm._known_topics": "dpfm._settings.known_topics",
}


def add_former_names() -> None:
    """Let plain ``pickle.load`` find the classes of those modules."""
    for former, present in _MOVED.items():
        sys.modules[former] = import_module(present)
