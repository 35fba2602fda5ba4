"""Optional libraries, imported when they are first used."""

import importlib
from typing import Any


def require(module: str, extra: str, purpose: str) -> Any:
    """Import a module, or say that ``purpose`` needs it and which of dpfm's extras has it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        package = module.partition(".")[0]
        raise ModuleNotFoundError(
            f"{purpose} needs {package}. Run `pip install {package}`, or install dpfm with its "
            f"`{extra}` extra.",
            name=package,
        ) from error
