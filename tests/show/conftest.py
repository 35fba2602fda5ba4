import pytest

from dpfm import Counts, DPFMClassifier
from tests.corpora import planted

HOSTILE = [
    "</script>",
    "<img src=x onerror=alert(1)>",
    "$x_1$",
    "$\\frac{$",
    "a \"b\" 'c' \\",
    "&lt;",
    "主题",
    "موضوع",
    "<!--",
]


@pytest.fixture(scope="session")
def corpus():
    made = planted(n_rows=400, n_columns=90, length=40)
    names = [f"{HOSTILE[at % len(HOSTILE)]}{at}" for at in range(90)]
    labels = [HOSTILE[group] for group in made.row_groups]
    return Counts(made.matrix, names, [f"patient-{at}" for at in range(400)], labels)


@pytest.fixture(scope="session")
def named(corpus):
    """Every name in it could be taken for markup. Its layers have idle factors."""
    model = DPFMClassifier((40, 8, 2), max_iter=150, n_chains=2, n_draws=5, merge_duplicates=True)
    model.fit(corpus)
    for level, layer in enumerate(model.layers_):
        model.name_factors({int(layer.prevalence.argmax()): HOSTILE[level]}, level)
    assert not model.layers_[0].active.all()
    return model
