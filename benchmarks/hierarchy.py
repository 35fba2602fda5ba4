"""Whether the hierarchy can be believed: meta-topics against labels, twins, merging and noise."""

import argparse
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
from sklearn.cluster import AgglomerativeClustering
from sklearn.metrics import normalized_mutual_info_score

from benchmarks.corpora import Corpus, read_corpus
from benchmarks.fits import add_keep_argument, fitted
from benchmarks.gibbs_peers import documents, new_tomotopy, train_tomotopy
from benchmarks.reporting import Table
from tests.corpora import cosines, overlapping, planted, recovered_groups, shuffled

TWIN = 0.5  # cosine of two meta-topics' weights over the topics


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="of the corpora that benchmarks/README.md names")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--peer-sweeps", type=int, default=1000)
    add_keep_argument(parser)


def sizes(model) -> dict[str, float]:
    names = "topics", "meta-topics"
    return {name: layer.active.sum() for name, layer in zip(names, model.layers_, strict=False)}


def meta_topics(name: str, **settings) -> Callable:
    def measure(arguments: argparse.Namespace, seed: int) -> dict[str, float]:
        corpus = read_corpus(arguments.folder / name)
        model = fitted(corpus.train, arguments, random_state=seed, **settings)
        layer = model.layers_[1]
        alike = cosines(*[layer.components[layer.active]] * 2) - np.eye(layer.active.sum())
        found = {
            "with a twin": (alike.max(axis=1) > TWIN).mean(),
            "largest": layer.prevalence.max(),
        }
        if corpus.test_labels is not None:
            largest = model.shares(corpus.test, layer=1).to_numpy().argmax(axis=1)
            found["NMI"] = normalized_mutual_info_score(corpus.test_labels, largest)
        return sizes(model) | found

    return measure


def peer(kind: str) -> Callable:
    def measure(arguments: argparse.Namespace, seed: int) -> dict[str, float]:
        import tomotopy

        corpus: Corpus = read_corpus(arguments.folder / "20news")
        model = getattr(tomotopy, kind)(k1=20, k2=64, eta=0.05, seed=seed)
        for words in documents(corpus.train):
            model.add_doc(words)
        train_tomotopy(model, arguments.peer_sweeps, arguments.threads)
        rows = [model.make_doc(words) for words in documents(corpus.test)]
        model.infer(rows, iterations=20, workers=arguments.threads)
        first = int(kind == "HPAModel")  # its topic 0 is the root
        largest = [np.argmax(row.get_topic_dist()[first : first + 20]) for row in rows]
        labels = corpus.test_labels[np.diff(corpus.test.indptr) > 0]
        return {"NMI": normalized_mutual_info_score(labels, largest)}

    return measure


def two_levels(is_peer: bool) -> Callable:
    """On wos: topics against its 33 labels, and groups of topics against their 7 parents."""

    def measure(arguments: argparse.Namespace, seed: int) -> dict[str, float]:
        corpus = read_corpus(arguments.folder / "wos")
        parents = np.loadtxt(arguments.folder / "wos" / "test_parents.txt", dtype=str)
        if is_peer:
            levels = lda_and_clusters(corpus, arguments, seed)
        else:
            model = fitted(corpus.train, arguments, random_state=seed)
            levels = [model.shares(corpus.test, layer).to_numpy() for layer in (0, 1)]
        pairs = zip(["labels", "parents"], [corpus.test_labels, parents], levels, strict=True)
        scores = {
            name: normalized_mutual_info_score(y, own.argmax(axis=1)) for name, y, own in pairs
        }
        return scores | {"groups": levels[1].shape[1]}

    return measure


def lda_and_clusters(corpus: Corpus, arguments: argparse.Namespace, seed: int) -> list[np.ndarray]:
    """Its 128 topics are clustered by their use, into the true number of parents."""
    model = new_tomotopy(corpus.train, 128, seed=seed)
    train_tomotopy(model, arguments.peer_sweeps, arguments.threads)
    uses = np.sqrt([row.get_topic_dist() for row in model.docs])
    groups = AgglomerativeClustering(7).fit_predict(np.corrcoef(uses.T) - np.eye(128))
    rows = [model.make_doc(words) for words in documents(corpus.test)]
    shares = np.array(model.infer(rows, workers=arguments.threads)[0])
    return [shares, shares @ np.eye(7)[groups]]


def generated(make: Callable, **settings) -> Callable:
    def measure(arguments: argparse.Namespace, seed: int) -> dict[str, float]:
        corpus = make(seed=seed)
        model = fitted(corpus.matrix, arguments, random_state=seed, **settings)
        topics = model.components_[model.layers_[0].active]
        found = sizes(model) | {"worst cosine": cosines(corpus.topics, topics).max(axis=1).min()}
        if hasattr(corpus, "topic_groups"):
            found["groups found"] = recovered_groups(corpus, model)
        if len(model._posterior.chains) > 1:
            found["least stability"] = np.sort(model.stability())[-len(corpus.topics)]
        return found

    return measure


def real(name: str, n_rows: int | None = None, shuffles: bool = False, **settings) -> Callable:
    def measure(arguments: argparse.Namespace, seed: int) -> dict[str, float]:
        corpus = read_corpus(arguments.folder / name, test_last=1)
        matrix = shuffled(corpus.train[:n_rows], seed) if shuffles else corpus.train
        model = fitted(matrix, arguments, random_state=seed, **settings)
        found = sizes(model) | {"warns": not model._posterior.has_structure}
        if len(model._posterior.chains) > 1:
            found["stable"] = max((model.stability(layer) > 0.5).sum() for layer in (0, 1))
        return found

    return measure


CASES = {
    "20news": meta_topics("20news"),
    "20news-gamma": meta_topics("20news", link="gamma"),
    "PAModel": peer("PAModel"),
    "HPAModel": peer("HPAModel"),
    "wos": two_levels(is_peer=False),
    "wos-tomotopy": two_levels(is_peer=True),
    "poliblog": meta_topics("poliblog"),
    "diabetes130": meta_topics("diabetes130"),
    "planted": generated(planted, layers=(32, 8)),
    "planted-200000": generated(
        lambda seed: planted(200_000, seed=seed), layers=(32, 8), max_iter=300
    ),
    "overlapping-8": generated(overlapping, layers=8),
    "overlapping-32-8": generated(overlapping, layers=(32, 8)),
    "pbmc_facs-6": real("pbmc_facs", layers=6),
    "gadarian": real("gadarian"),
    "gadarian-shuffled": real("gadarian", shuffles=True),
    "poliblog-shuffled": real("poliblog", 1500, shuffles=True),
}


def run(arguments: argparse.Namespace) -> None:
    table = Table("Case", f"Medians of seeds {arguments.seeds}", "Each seed")
    for case in arguments.cases:
        with warnings.catch_warnings(action="ignore"):
            results = [CASES[case](arguments, seed) for seed in arguments.seeds]
        values = {name: [float(own[name]) for own in results] for name in results[0]}
        medians = (f"{name} {np.median(own):.3g}" for name, own in values.items())
        each = (" ".join(f"{value:.3g}" for value in own) for own in values.values())
        table.add(case, ", ".join(medians), "; ".join(each))
