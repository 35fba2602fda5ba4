"""Perplexity against seconds for dpfm and every peer, as JSON, a table and a plot. It resumes."""

import argparse
import json
import time
from collections.abc import Iterator
from pathlib import Path

from threadpoolctl import threadpool_limits

import dpfm
from benchmarks import gibbs_peers, variational_peers
from benchmarks.corpora import Corpus, add_corpus_arguments, corpus_from
from benchmarks.reporting import Table, describe_machine
from benchmarks.scoring import lda_predictor, own_predictor, perplexity
from dpfm._support.files import replacing

TOPICS = 128
OURS = {
    "dpfm": {"likelihood": "poisson"},
    "dpfm-long": {"likelihood": "poisson"},
    "dpfm-gamma": {"likelihood": "poisson", "link": "gamma"},
    "dpfm-auto": {},
}
POOLED_RUNS = 3  # of tomotopy, which together get the time of dpfm's default fit
SAMPLERS = ["tomotopy", "topica-sparse", "topica-warp"]
VARIATIONAL = ["scikit-learn", "gensim"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_corpus_arguments(parser)
    methods = [*SAMPLERS, *OURS, "tomotopy-pooled", *VARIATIONAL]
    parser.add_argument("--methods", nargs="*", choices=methods, default=methods)
    parser.add_argument("--sweeps", type=int, nargs="+", default=[400, 1000])
    parser.add_argument("--lda-eta", type=float, default=0.05)
    for peer in VARIATIONAL:
        parser.add_argument(f"--{peer}", type=json.loads, default={}, help="its settings, as JSON")
    parser.add_argument("--output", type=Path, default=Path("build/race"), help="a folder")


def measure(method: str, corpus: Corpus, arguments: argparse.Namespace, results: dict) -> Iterator:
    """Sweeps of all chains, seconds and a predictor at each of the method's budgets."""
    train, threads, budgets = corpus.train, arguments.threads, sorted(arguments.sweeps)
    eta = arguments.lda_eta
    if method in OURS:
        longer = [{"max_iter": sweeps} for sweeps in budgets]
        for budget in longer if method == "dpfm-long" else [{}]:
            model = dpfm.DPFM(n_jobs=threads, **OURS[method], **budget)
            started = time.perf_counter()
            model.fit(train)
            seconds = time.perf_counter() - started
            yield len(model.history_), seconds, own_predictor(model)
    elif method == "tomotopy":
        trace = gibbs_peers.tomotopy_states(train, TOPICS, budgets, threads, eta)
        for sweeps, (seconds, states) in zip(budgets, trace, strict=True):
            yield sweeps, seconds, lda_predictor([states], threads)
    elif method == "tomotopy-pooled":
        whole, ours = results["tomotopy"][-1], results["dpfm"][-1]
        sweeps = round(whole["sweeps"] * ours["seconds"] / whole["seconds"] / POOLED_RUNS)
        runs = [
            gibbs_peers.tomotopy_states(train, TOPICS, [sweeps], threads, eta, seed)[0]
            for seed in range(POOLED_RUNS)
        ]
        last = [states[-len(states) // POOLED_RUNS :] for _, states in runs]
        yield POOLED_RUNS * sweeps, sum(own for own, _ in runs), lda_predictor(last, threads)
    elif method in SAMPLERS:  # topica cannot go on from a state, so it gets the largest budget only
        sampler = method.removeprefix("topica-")
        seconds, state = gibbs_peers.topica_state(train, TOPICS, budgets[-1], threads, sampler, eta)
        yield budgets[-1], seconds, lda_predictor([[state]], threads)
    else:
        allowed = [results[name][-1]["seconds"] for name in SAMPLERS if name in results]
        if not allowed:
            raise SystemExit(f"{method} gets the Gibbs peers' time, so run one of those first.")
        with threadpool_limits(1, "blas"):
            name = method.replace("-", "_")
            peer, settings = getattr(variational_peers, name), getattr(arguments, name)
            trace = peer(train, TOPICS, max(allowed), threads, **settings)
        for seconds, state in trace[-3:]:
            yield None, seconds, lda_predictor([[state]], threads)


def summarise(results: dict) -> None:
    table = Table("Method", "Sweeps", "Seconds", "Perplexity")
    for method, points in results.items():
        for point in points:
            table.add(
                method,
                point["sweeps"] or "",
                f"{point['seconds']:.1f}",
                f"{point['perplexity']:.1f}",
            )
    peers = {name: points[-1] for name, points in results.items() if name not in OURS}
    if not peers:
        return
    best = min(peers, key=lambda name: peers[name]["perplexity"])
    for method in (name for name in OURS if name in results):
        reached = [
            p["seconds"] for p in results[method] if p["perplexity"] <= peers[best]["perplexity"]
        ]
        if reached:
            share = min(reached) / peers[best]["seconds"]
            print(f"{method} reached {best}'s perplexity in {share:.2f} of its time.")
        else:
            print(f"{method} did not reach {best}'s perplexity.")


def plot(results: dict, title: str, path: Path) -> None:
    from matplotlib.figure import Figure

    axes = Figure(figsize=(7, 4.5), layout="constrained").subplots()
    for (method, points), marker in zip(results.items(), "os^vDPX*h", strict=False):
        series = ([point[name] for point in points] for name in ("seconds", "perplexity"))
        axes.plot(*series, marker=marker, label=method, linestyle="-" if method in OURS else "--")
    axes.set(xscale="log", xlabel="Seconds of training", ylabel="Held-out perplexity")
    axes.set_title(title, parse_math=False)
    axes.legend()
    axes.figure.savefig(path)


def run(arguments: argparse.Namespace) -> None:
    corpus = corpus_from(arguments)
    arguments.output.mkdir(parents=True, exist_ok=True)
    path = arguments.output / f"{corpus.name}-{corpus.train.shape[0]}.json"
    setup = {"machine": describe_machine(), "threads": arguments.threads, "eta": arguments.lda_eta}
    record = json.loads(path.read_text()) if path.exists() else {"setup": setup, "results": {}}
    if record["setup"] != setup:
        raise SystemExit(f"{path} was measured with {record['setup']}; choose another --output.")
    results = record["results"]
    for method in (name for name in arguments.methods if name not in results):
        results[method] = [
            {"sweeps": sweeps, "seconds": seconds, "perplexity": perplexity(predictor, corpus)}
            for sweeps, seconds, predictor in measure(method, corpus, arguments, results)
        ]
        with replacing(path) as file:
            file.write(json.dumps(record, indent=1).encode())
    summarise(results)
    plot(results, corpus.name, path.with_suffix(".png"))
