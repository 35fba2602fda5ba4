"""Effects of covariates: bias and coverage on simulations, two real corpora, time and memory."""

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

PARTS = ["simulations", "gadarian", "poliblog", "shards"]
_SHAMS = 20  # covariates without any effect, for each corpus
_POLIBLOG = "rating + bs(day, df=10)"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, nargs="?", help="a folder with gadarian and poliblog")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--seeds", type=int, default=20, help="of the simulations")
    parser.add_argument("--cache", type=Path, help="a folder that keeps the fitted models")


def run(arguments: argparse.Namespace) -> None:
    warnings.filterwarnings("ignore", ".*(left out|are empty)")
    for part in arguments.parts:
        if arguments.data or part not in ("gadarian", "poliblog"):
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
    settings = {"layers": 8, "likelihood": "poisson", "random_state": seed}
    model = fitted(arguments, f"simulated-{tokens}-{seed}", X, **settings)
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
            "naive": naive,
            "naive_covered": (naive - truth).abs() <= 1.96 * error,
        }
    )


def simulations(arguments: argparse.Namespace) -> None:
    heads = "Slope", "Coverage", "Null intervals without 0", "Slope, transform", "Its coverage"
    table = Table("Tokens a row", *heads)
    for tokens in (12, 25, 100):
        lines = pd.concat([_trial(arguments, tokens, seed) for seed in range(arguments.seeds)])
        ours, naive = (np.polyfit(lines.truth, lines[own], 1)[0] for own in ("estimate", "naive"))
        rates = [f"{lines[own].mean():.1%}" for own in ("covered", "alarms", "naive_covered")]
        table.add(tokens, f"{ours:.2f}", *rates[:2], f"{naive:.2f}", rates[2])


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


def poliblog(arguments: argparse.Namespace) -> None:
    folder = arguments.data / "poliblog"
    X = dpfm.read(folder / "counts.npz", vocab=folder / "vocab.txt")
    covariates = pd.read_csv(folder / "covariates.csv")
    model = fitted(arguments, "poliblog", X, layers=(40, 8), max_iter=300)
    curves = model.expected_shares(X, "day", covariates, formula=_POLIBLOG)
    table = Table("Word", "Its topic", "Peak", "Share then", "Median share")
    for word in ("palin", "bailout"):
        uses = model.components_[:, list(X.feature_names).index(word)] * model.layers_[0].prevalence
        curve = curves[curves.factor == uses.argmax()]
        peak = curve.loc[curve.estimate.idxmax()]
        date = pd.Timestamp("2007-12-31") + pd.Timedelta(days=peak.day)
        shares = f"{peak.estimate:.1%}", f"{curve.estimate.median():.1%}"
        table.add(word, _words(model, peak.factor), f"{date:%d %B %Y}", *shares)
    _print_times(model, X, _POLIBLOG, covariates)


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
