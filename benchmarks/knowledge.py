"""Keywords on 20 Newsgroups; kinds of columns on diabetes130 and on planted data."""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression

import dpfm
from benchmarks.corpora import Corpus, read_corpus, validation_part
from benchmarks.reporting import Table, widths

# Model-chosen: a language model wrote them from the groups' names, before any fit.
NEWSGROUPS = {
    "alt.atheism": "atheism atheist atheists belief religion",
    "comp.graphics": "graphics image images gif polygon",
    "comp.os.ms-windows.misc": "windows microsoft dos ms win",
    "comp.sys.ibm.pc.hardware": "pc ide controller bios motherboard",
    "comp.sys.mac.hardware": "mac apple macintosh quadra powerbook",
    "comp.windows.x": "window motif widget server xterm",
    "misc.forsale": "sale offer shipping sell condition",
    "rec.autos": "car cars engine dealer ford",
    "rec.motorcycles": "bike motorcycle ride riding bikes",
    "rec.sport.baseball": "baseball pitching pitcher hit runs",
    "rec.sport.hockey": "hockey nhl playoffs goal ice",
    "sci.crypt": "encryption key clipper crypto security",
    "sci.electronics": "circuit electronics voltage power signal",
    "sci.med": "medical doctor disease patients treatment",
    "sci.space": "space nasa orbit launch moon",
    "soc.religion.christian": "christian church jesus christ god",
    "talk.politics.guns": "gun guns firearms weapons amendment",
    "talk.politics.mideast": "israel israeli arab armenian turkish",
    "talk.politics.misc": "president clinton government tax congress",
    "talk.religion.misc": "religion religious morality bible cult",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("corpora", type=Path, help="the folder with 20news and diabetes130")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--layers", type=widths, default=(128, 64))
    parser.add_argument("--inference", default="gibbs")
    parser.add_argument("--max-iter", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--sample", type=int, help="train on only this many patients")
    parser.add_argument(
        "--groups", type=int, nargs="+", help="name and score only these newsgroups"
    )
    parser.add_argument("--no-peers", action="store_true", help="leave out other libraries")
    parser.add_argument("--validate", action="store_true", help="score validation rows")


def run(arguments: argparse.Namespace) -> None:
    for name in arguments.cases:
        CASES[name](arguments)
        print()


def new_model(arguments: argparse.Namespace, **settings) -> dpfm.DPFM:
    shared = {name: getattr(arguments, name) for name in ("layers", "inference", "max_iter")}
    return dpfm.DPFM(n_jobs=arguments.threads, random_state=arguments.seed, **shared | settings)


def keywords(arguments: argparse.Namespace) -> None:
    folder = arguments.corpora / "20news"
    corpus, words = read_corpus(folder), (folder / "vocab.txt").read_text().split()
    corpus = validation_part(corpus) if arguments.validate else corpus
    groups = (folder / "label_names.txt").read_text().split()
    chosen = np.array(arguments.groups or range(len(groups)))
    groups, is_named = [groups[at] for at in chosen], np.isin(corpus.test_labels, chosen)
    codebook = {group: NEWSGROUPS[group].split() for group in groups}
    table = Table("20news", "Right group", "Perplexity", "Seconds to fit")

    def accuracy(shares: np.ndarray) -> str:
        is_right = chosen[shares[:, : len(groups)].argmax(axis=1)] == corpus.test_labels
        return f"{is_right[is_named].mean():.1%}"

    for name, given in (("dpfm with keywords", codebook), ("dpfm without", None)):
        started = time.perf_counter()
        model = new_model(arguments, keywords=given).fit(corpus.train, feature_names=words)
        seconds, score = (
            time.perf_counter() - started,
            model.perplexity(corpus.observed, corpus.scored),
        )
        right = accuracy(model.transform(corpus.test)) if given else ""
        table.add(name, right, f"{score:.1f}", f"{seconds:.0f}")
    hits = [corpus.test[:, np.isin(words, own)].sum(axis=1) for own in codebook.values()]
    table.add("Counting the keywords", accuracy(np.transpose(hits)), "", "")
    for n_topics in () if arguments.no_peers else (len(groups), arguments.layers[0]):
        shares, seconds = seeded_lda(corpus, words, codebook, n_topics, arguments)
        table.add(f"tomotopy, {n_topics} topics", accuracy(shares), "", f"{seconds:.0f}")


def seeded_lda(
    corpus: Corpus, words: list[str], codebook: dict, n_topics: int, arguments: argparse.Namespace
) -> tuple[np.ndarray, float]:
    """Each keyword has a prior weight in its topics of as many tokens as it has in the corpus."""
    import tomotopy

    def texts(matrix: csr_array) -> list[list[str]]:
        rows = (matrix[[row]] for row in range(matrix.shape[0]))
        return [[words[at] for at in np.repeat(row.indices, row.data)] for row in rows]

    model = tomotopy.LDAModel(k=n_topics, seed=arguments.seed)
    for text in filter(None, texts(corpus.train)):
        model.add_doc(text)
    for word, total in zip(words, corpus.train.sum(axis=0), strict=True):
        if topics := [at for at, own in enumerate(codebook.values()) if word in own]:
            model.set_word_prior(
                word, [float(total) if at in topics else model.eta for at in range(n_topics)]
            )
    started = time.perf_counter()
    model.train(arguments.max_iter or 1000, workers=arguments.threads)
    seconds = time.perf_counter() - started
    documents = [model.make_doc(text or words[:1]) for text in texts(corpus.test)]
    return np.array(model.infer(documents, workers=arguments.threads)[0]), seconds


def patients(arguments: argparse.Namespace) -> tuple[dpfm.Counts, dpfm.Counts]:
    """A tenth are test rows, and the next tenth validation rows."""
    table = pd.read_csv(arguments.corpora / "diabetes130" / "patient_items.csv.gz")
    table["kind"] = table["item"].str.partition(":")[0]
    counts = dpfm.read(
        table, row_column="patient", item_column="item", count_column="count", group_column="kind"
    )
    order, tenth = np.random.default_rng(0).permutation(len(counts)), len(counts) // 10
    start = tenth * arguments.validate
    return counts[order[start + tenth :][: arguments.sample]], counts[order[start : start + tenth]]


def drugs(arguments: argparse.Namespace) -> None:
    train, test = patients(arguments)
    is_drug = train.feature_groups == "rx"
    test = test[(test.matrix @ is_drug > 0) & (test.matrix @ ~is_drug > 0)]
    wanted, diagnoses = test.matrix[:, is_drug].toarray(), csr_array(test.matrix * ~is_drug)
    table = Table(f"{len(test):,} patients", "Perplexity of drugs", "Gain in log probability")
    frequencies = train.matrix[:, is_drug].sum(axis=0) + 0.5

    def add(name: str, chances: np.ndarray) -> None:
        logs, plain = (
            (wanted * np.log(own / own.sum(axis=-1, keepdims=True))).sum(axis=1)
            for own in (chances, frequencies)
        )
        gains, sizes = logs - plain, wanted.sum(axis=1)
        gain = gains.sum() / sizes.sum()
        error = np.sqrt(np.square(gains - gain * sizes).sum()) / sizes.sum()
        table.add(name, f"{np.exp(-logs.sum() / sizes.sum()):.3f}", f"{gain:.4f} ± {error:.4f}")

    add("Column frequencies", frequencies)
    add("dpfm with kinds", new_model(arguments).fit(train).predictive_distribution(diagnoses, "rx"))
    add(
        "dpfm without",
        new_model(arguments).fit(train.matrix).predictive_distribution(diagnoses, is_drug),
    )
    if not arguments.no_peers:
        add("Logistic regression per drug", drug_regressions(train.matrix, diagnoses, is_drug))


def drug_regressions(train: csr_array, test: csr_array, is_drug: np.ndarray) -> np.ndarray:
    """The chance that a drug token is this drug, from which diagnoses the patient has."""
    tokens, (known, new) = (
        train[:, is_drug].tocoo(),
        (own[:, ~is_drug] > 0 for own in (train, test)),
    )
    chances = np.full((test.shape[0], is_drug.sum()), 0.5 / tokens.sum())
    for drug in np.unique(tokens.col):
        fitted = LogisticRegression(C=0.1, max_iter=300).fit(
            known[tokens.row], tokens.col == drug, tokens.data
        )
        chances[:, drug] = fitted.predict_proba(new)[:, 1]
    return chances


def planted(arguments: argparse.Namespace) -> None:
    """Eight topics, in pairs that have the same words and differ only in their codes."""
    rng, n_rows = np.random.default_rng(arguments.seed), 1000
    words = rng.dirichlet(np.full(300, 0.1), 4).repeat(2, axis=0)
    codes = np.kron(np.eye(8), np.full(5, 0.2))
    shares = rng.dirichlet(np.full(8, 0.1), n_rows)
    X = np.hstack([rng.multinomial(500, shares @ words), rng.multinomial(5, shares @ codes)])
    groups = ["word"] * 300 + ["code"] * 40
    table = Table(
        "500 words and 5 codes a row", "Active", "Recovered, of 8", "Least cosine of codes"
    )
    for name, kinds in ("dpfm with kinds", groups), ("dpfm without", None):
        layer = new_model(arguments).fit(X, feature_groups=kinds).layers_[0]
        found = layer.components[layer.active, 300:]
        cosines = (
            codes @ found.T / np.outer(*(np.linalg.norm(own, axis=1) for own in (codes, found)))
        )
        best = cosines[linear_sum_assignment(cosines, maximize=True)]
        table.add(name, len(found), (best > 0.9).sum(), f"{best.min() * (len(best) == 8):.2f}")


CASES = {"keywords": keywords, "drugs": drugs, "planted": planted}
