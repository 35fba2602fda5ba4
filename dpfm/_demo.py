"""A demonstration on a corpus that is already installed: the scientific libraries' docstrings."""

import ast
import importlib.util
import re
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

from dpfm import DPFM

_PACKAGES = ("scipy", "numpy", "sklearn")
_SHORTEST = 300  # characters


def docstrings(package: str) -> Iterator[str]:
    """A package's docstrings without their examples, read without importing its modules."""
    spec = importlib.util.find_spec(package)
    assert spec is not None and spec.origin is not None
    for path in sorted(Path(spec.origin).parent.rglob("*.py")):
        if "tests" in path.parts[-4:]:
            continue
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(path.read_bytes())
        nodes = list(tree.body)
        for node in nodes:
            if isinstance(node, ast.ClassDef):
                nodes.extend(node.body)
            if isinstance(node, ast.ClassDef | ast.FunctionDef):
                text = re.split(r"\n(?:Examples|References)\n", ast.get_docstring(node) or "")[0]
                if len(text) >= _SHORTEST:
                    yield text


def main() -> None:
    print("Reading the docstrings of SciPy, NumPy and scikit-learn...", file=sys.stderr)
    texts = sorted({text for package in _PACKAGES for text in docstrings(package)})
    vectoriser = CountVectorizer(
        token_pattern=r"\b[a-z]{3,}\b", stop_words="english", min_df=8, max_df=0.12, binary=True
    )
    counts = vectoriser.fit_transform(texts)
    print(f"Fitting {counts.shape[0]:,} docstrings of {counts.sum():,} words...", file=sys.stderr)
    model = DPFM(layers=(64, 12)).fit(counts, feature_names=vectoriser.get_feature_names_out())

    topics, meta_topics = model.layers_
    words = [" ".join(name for name, _ in top) for top in model.top_features(8)]
    for meta in np.argsort(-meta_topics.prevalence):
        if not meta_topics.active[meta]:
            continue
        print(f"\nMeta-topic {meta} ({meta_topics.prevalence[meta]:.0%})")
        weights = meta_topics.components[meta] * topics.active
        for topic in np.argsort(-weights)[:4]:
            if weights[topic] >= 0.02:
                print(f"  {weights[topic]:4.0%}  topic {topic:<3} {words[topic]}")


if __name__ == "__main__":
    main()
