"""Effects of covariates: bias, coverage and level on simulations and real corpora; their cost."""

import argparse
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array
from scipy.special import softmax

import dpfm
from benchmarks.reporting import Table, in_new_process

PARTS = ["simulations", "levels", "curves", "gadarian", "poliblog", "sotu", "shards"]
_SHAMS = 20  # covariates without any effect, for each corpus
_POLIBLOG = "rating + bs(day, df=10)"
_DESIGNS = [
    *(f"{size} rows" for size in (10, 20, 50, 100, 750)),
    *("skewed", "interaction", "meta-topics"),
    *(f"{size} of {total}" for size, total in [(2, 50), (5, 50), (25, 50), (3, 10), (10, 200)]),
]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, nargs="?", help="a folder of corpora")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--seeds", type=int, default=20, help="of the simulations")
    parser.add_argument("--designs", nargs="+", choices=_DESIGNS, default=_DESIGNS)
    parser.add_argument("--covariates", type=int, default=400, help="random ones, for each design")
    parser.add_argument("--cache", type=Path, help="a folder that keeps the fitted models")


def run(arguments: argparse.Namespace) -> None:
    warnings.filterwarnings("ignore", ".*(left out|are empty|The limits)")
    for part in arguments.parts:
        if arguments.data or part not in ("gadarian", "poliblog", "sotu"):
            globals()[part](arguments)
            print()


def simulate(seed: int, tokens: int, n_rows: int = 2000, n_topics: int = 8, n_words: int = 500):
    """Logistic-normal shares. Returns counts, covariates, topics and the treatment's effects."""
    rng = np.random.default_rng([seed, tokens])
    topics = rng.dirichlet(np.full(n_words, 0.1), n_topics)
    base, shift = rng.normal(0, 0.3, n_topics), rng.normal(0, 0.5, n_topics)
    treated, sham = rng.integers(2, size=(2, n_rows))
    logits = base + np.outer(treated - 0.5, shift) + rng.normal(0, 1.25, (n_rows, n_topics))
    lengths = 1 + rng.poisson(tokens - 1, n_rows)
    X = csr_array(rng.multinomial(lengths, softmax(logits, axis=1) @ topics))
    noise = rng.normal(0, 1.25, (100_000, n_topics))
    low, high = (softmax(base + side * shift + noise, axis=1).mean(axis=0) for side in (-0.5, 0.5))
    return X, pd.DataFrame({"treated": treated, "sham": sham}), topics, high - low


def fitted(arguments: argparse.Namespace, name: str, X, **settings) -> dpfm.DPFM:
    path = arguments.cache and arguments.cache / f"{name}.dpfm"
    if path and path.exists():
        return dpfm.load(path).set_params(n_jobs=arguments.threads)
    model = dpfm.DPFM(n_jobs=arguments.threads, verbose=False, **settings).fit(X)
    if path:
        path.parent.mkdir(exist_ok=True)
        model.save(path)
    return model


def _trial(arguments: argparse.Namespace, tokens: int, seed: int) -> pd.DataFrame:
    """A line for each true topic, beside the fitted one that is paired with it."""
    X, covariates, topics, truth = simulate(seed, tokens)
    model = fitted(arguments, f"simulated-{tokens}-{seed}", X, random_state=seed)
    pairs = linear_sum_assignment(-np.sqrt(topics) @ np.sqrt(model.components_).T)[1]
    lines = model.effects(X, "treated", covariates).set_index("factor").reindex(pairs)
    shams = np.random.default_rng(seed).integers(2, size=(X.shape[0], _SHAMS - 1))
    covariates = covariates.join(pd.DataFrame(shams).add_prefix("sham"))
    null = model.effects(X, " + ".join(covariates), covariates).query("term != 'treated'")
    groups = pd.DataFrame(model.transform(X)[:, pairs]).groupby(covariates.treated)
    naive, error = groups.mean().diff().iloc[1], (groups.sem() ** 2).sum() ** 0.5
    return pd.DataFrame(
        {
            "truth": truth,
            "estimate": lines.estimate.fillna(0).to_numpy(),  # an idle topic counts as a miss
            "covered": ((lines.lower <= truth) & (truth <= lines.upper)).to_numpy(),
            "alarms": ((null.lower > 0) | (null.upper < 0)).mean(),
            "found": (lines.q_value < 0.05).to_numpy(),
            "naive": naive,
            "naive_covered": (naive - truth).abs() <= 1.96 * error,
        }
    )


def simulations(arguments: argparse.Namespace) -> None:
    heads = "Slope", "Coverage", "Power", "Null intervals without 0"
    table = Table("Tokens a row", *heads, "Slope, transform", "Its coverage")
    for tokens in (12, 25, 100):
        lines = pd.concat([_trial(arguments, tokens, seed) for seed in range(arguments.seeds)])
        ours, naive = (np.polyfit(lines.truth, lines[own], 1)[0] for own in ("estimate", "naive"))
        rates = [f"{lines[own].mean():.1%}" for own in ("covered", "found", "alarms")]
        table.add(
            tokens, f"{ours:.2f}", *rates, f"{naive:.2f}", f"{lines.naive_covered.mean():.1%}"
        )


def _planted(arguments: argparse.Namespace):
    """Rows that mostly hold one or two of 12 topics, which form three groups. Three are rare."""
    rng = np.random.default_rng(0)
    topics = rng.dirichlet(np.full(400, 0.05), 12)
    is_own = np.arange(12) % 3 == rng.integers(3, size=(1500, 1))
    shares = rng.gamma(np.where(is_own, 0.4, 0.01) * ([1] * 9 + [0.15] * 3))
    shares /= shares.sum(axis=1, keepdims=True)
    X = csr_array(rng.multinomial(100, shares @ topics))
    return fitted(arguments, "planted", X, layers=(16, 4), likelihood="poisson", max_iter=300), X


def _blogs(arguments: argparse.Namespace):
    folder = arguments.data / "poliblog"
    X = dpfm.read(folder / "counts.npz", vocab=folder / "vocab.txt")
    return fitted(arguments, "poliblog", X, layers=(40, 8), max_iter=300), X


def _false_discoveries(model: dpfm.DPFM, X, design: str, n_covariates: int) -> float:
    """The part of the random terms that have any q under 0.05."""
    rng, shares = np.random.default_rng(list(design.encode())), model.transform(X)
    n_rows, size, cluster = len(shares), 20, None
    if design[0].isdigit():
        size = int(design.split()[0])
    if " of " in design:  # clusters of unequal sizes, whose rows lean to the same topics
        order = np.argsort(shares.argmax(axis=1) + rng.normal(0, 1, n_rows))
        total = int(design.split()[-1])
        sizes = 2 + rng.multinomial(n_rows - 2 * total, rng.dirichlet(np.full(total, 2)))
        cluster = np.repeat(np.arange(total), sizes)[np.argsort(order)]
    # The interaction is with a real covariate: the fifth of the rows with most of one topic.
    rich = shares[:, model.layers_[0].prevalence.argmax()].argsort().argsort() >= 0.8 * n_rows

    def draw() -> np.ndarray:
        if cluster is not None:
            return (rng.permutation(total) < size)[cluster]
        if design == "skewed":
            return rng.lognormal(0, 2, n_rows)
        if design == "interaction":
            ranks = pd.Series(rng.random(n_rows)).groupby(rich).rank().to_numpy()
            return ranks <= np.where(rich, 10, 100)
        return rng.permutation(n_rows) < size

    names = [f"t{at}" for at in range(10 if cluster is None and design != "interaction" else 1)]
    formula, found = "rich * t0" if design == "interaction" else " + ".join(names), []
    for _ in range(n_covariates // len(names)):
        known = pd.DataFrame({name: 1.0 * draw() for name in names} | {"rich": 1 * rich})
        lines = model.effects(X, formula, known, int(design == "meta-topics"), cluster=cluster)
        lines = lines[lines.term != "rich"]
        found.extend((lines.q_value < 0.05).groupby(lines.term).any())
    return np.mean(found)


def levels(arguments: argparse.Namespace) -> None:
    corpora = [_planted(arguments), *([_blogs(arguments)] if arguments.data else [])]
    table = Table("Design", *["Planted", "poliblog"][: len(corpora)])
    for design in arguments.designs:
        rates = (_false_discoveries(*own, design, arguments.covariates) for own in corpora)
        table.add(design, *(f"{rate:.1%}" for rate in rates))


def curves(arguments: argparse.Namespace) -> None:
    """One topic's mean share follows a known shape, in 3 rows a year."""
    model, _ = _planted(arguments)
    topics = np.flatnonzero(model.layers_[0].active)
    year, rng = np.repeat(np.arange(230), 3), np.random.default_rng(0)
    shapes = {
        "Flat": 0.1 + 0 * year,
        "Flat and rare": 0.01 + 0 * year,
        "A line": 0.02 + 0.3 * year / 230,
        "A wave": 0.15 + 0.12 * np.sin(year / 15),
        "8 years": np.where((year >= 200) & (year < 208), 0.5, 0.001),
    }
    table = Table("Shape", "Root mean square error", "Coverage", "Coverage where it is highest")
    for name, truth in shapes.items():
        errors, covered = [], []
        for _ in range(5 * arguments.seeds):
            own = rng.beta(2 * truth, 2 * (1 - truth))[:, None]
            others = rng.dirichlet(np.full(len(topics) - 1, 0.1), len(year))
            X = rng.multinomial(100, np.c_[own, (1 - own) * others] @ model.components_[topics])
            lines = model.expected_shares(X, "year", pd.DataFrame({"year": year}))[:230]
            errors.append(lines.estimate - truth[::3])
            covered.append((lines.lower <= truth[::3]) & (truth[::3] <= lines.upper))
        at_top = np.mean(covered, axis=0)[truth[::3] == truth.max()].mean()
        error = np.sqrt(np.mean(np.square(errors)))
        table.add(name, f"{error:.3f}", f"{np.mean(covered):.0%}", f"{at_top:.0%}")


def _words(model: dpfm.DPFM, topic: int) -> str:
    return ", ".join(name for name, _ in model.top_features(5, by="relevance")[topic])


def _seconds(function, *given, repeats: int = 3) -> float:
    """The least processor time of a few calls."""
    times = []
    for _ in range(repeats):
        started = time.process_time()
        function(*given)
        times.append(time.process_time() - started)
    return min(times)


def _print_times(model: dpfm.DPFM, X, *given) -> None:
    ours, theirs = _seconds(model.effects, X, *given), _seconds(model.transform, X)
    print(f"\neffects: {ours:.3f} s; transform: {theirs:.3f} s")


def gadarian(arguments: argparse.Namespace) -> None:
    X = dpfm.read(arguments.data / "gadarian" / "responses.csv", text_column="response")
    table = Table("Seed", "Largest effect of treatment", "95% interval", "Topic", "The others")
    for seed in range(5):
        model = fitted(arguments, f"gadarian-{seed}", X, layers=3, random_state=seed)
        lines = model.effects(X, "treatment")
        best = lines.loc[lines.estimate.idxmax()]
        interval = f"{best.lower:+.2f} to {best.upper:+.2f}"
        others = ", ".join(f"{own:+.2f}" for own in sorted(lines.estimate)[:-1])
        table.add(seed, f"{best.estimate:+.2f}", interval, _words(model, best.factor), others)
    _print_times(model, X, "treatment")


def _print_peaks(model: dpfm.DPFM, lines: pd.DataFrame, by: str, *words: str) -> None:
    table = Table("Word", "Its topic", f"Peak, {by}", "Share then", "Median share")
    for word in words:
        column = list(model.feature_names_in_).index(word)
        uses = model.components_[:, column] * model.layers_[0].prevalence
        curve = lines[lines.factor == uses.argmax()]
        peak = curve.loc[curve.estimate.idxmax()]
        shares = f"{peak.estimate:.1%}", f"{curve.estimate.median():.1%}"
        table.add(word, _words(model, peak.factor), peak[by], *shares)


def poliblog(arguments: argparse.Namespace) -> None:
    model, X = _blogs(arguments)
    covariates = pd.read_csv(arguments.data / "poliblog" / "covariates.csv")
    _print_peaks(model, model.expected_shares(X, "day", covariates), "day", "palin", "bailout")
    _print_times(model, X, _POLIBLOG, covariates)


def sotu(arguments: argparse.Namespace) -> None:
    X = dpfm.read(arguments.data / "sotu" / "speeches.csv.gz")
    model = fitted(arguments, "sotu", X)
    _print_peaks(model, model.expected_shares(X, "year"), "year", "iraq", "vietnam")


def _on_shards(model: dpfm.DPFM, method: str, *given) -> float:
    return _seconds(getattr(model, method), *given, repeats=1)


def shards(arguments: argparse.Namespace) -> None:
    X, covariates, *_ = simulate(0, 25)
    model = fitted(arguments, "simulated-25-0", X, layers=8, likelihood="poisson")
    table = Table("Rows in shards", "effects, s", "Its peak MB", "transform, s")
    for n_rows in (100_000, 1_000_000):
        with tempfile.TemporaryDirectory() as scratch:
            rows, folder = np.arange(n_rows) % X.shape[0], Path(scratch) / "shards"
            dpfm.convert(dpfm.Counts(X[rows], metadata=covariates.iloc[rows]), folder)
            seconds, peak = in_new_process(_on_shards, model, "effects", folder, "treated")
            theirs = f"{_on_shards(model, 'transform', folder):.1f}" if n_rows < 10**6 else ""
            table.add(f"{n_rows:,}", f"{seconds:.1f}", f"{peak:.0f}", theirs)
