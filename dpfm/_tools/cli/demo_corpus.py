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
    """A package's names and docstrings, less their examples, read without importing it."""
    spec = importlib.util.find_spec(package)
    assert spec is not None and spec.origin is not None
    folder = Path(spec.origin).parent
    for path in sorted(folder.rglob("*.py")):
        module_path = path.relative_to(folder).with_suffix("").parts
        if "tests" in module_path:
            continue
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(path.read_bytes())
        module = ".".join([package, *module_path])
        nodes = [(module, node) for node in tree.body]
        for owner, node in nodes:  # a class adds its members to the end of the list
            if isinstance(node, ast.ClassDef):
                nodes.extend((f"{owner}.{node.name}", member) for member in node.body)
            if isinstance(node, ast.ClassDef | ast.FunctionDef):
                text = re.split(r"\n(?:Examples|References)\n", ast.get_docstring(node) or "")[0]
                if len(text) >= _SHORTEST:
                    yield f"{owner}.{node.name}", text


def docstrings() -> dict[str, str]:
    """Each distinct docstring, by the name of what it describes."""
    names_by_text = {}
    for package in _PACKAGES:
        for name, text in _documented(package):
            names_by_text[text] = name
    return {name: text for text, name in names_by_text.items()}
