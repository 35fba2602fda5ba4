"""A corpus that is already installed: the scientific libraries' docstrings."""

import ast
import importlib.util
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

_PACKAGES = ("scipy", "numpy", "sklearn")
_SHORTEST = 300  # characters


def _documented(package: str) -> Iterator[tuple[str, str]]:
    """Names and docstrings without their examples, read without importing the modules."""
    spec = importlib.util.find_spec(package)
    assert spec is not None and spec.origin is not None
    folder = Path(spec.origin).parent
    for path in sorted(folder.rglob("*.py")):
        parts = path.relative_to(folder).with_suffix("").parts
        if "tests" in parts:
            continue
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(path.read_bytes())
        nodes = [(".".join([package, *parts]), node) for node in tree.body]
        for owner, node in nodes:
            if isinstance(node, ast.ClassDef):
                nodes.extend((f"{owner}.{node.name}", member) for member in node.body)
            if isinstance(node, ast.ClassDef | ast.FunctionDef):
                text = re.split(r"\n(?:Examples|References)\n", ast.get_docstring(node) or "")[0]
                if len(text) >= _SHORTEST:
                    yield f"{owner}.{node.name}", text


def docstrings() -> dict[str, str]:
    """Each distinct docstring, by the name of what it describes."""
    names = {text: name for package in _PACKAGES for name, text in _documented(package)}
    return {name: text for text, name in names.items()}
