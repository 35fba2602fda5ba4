"""The paper's protocol: see 80% of each test row and predict the rest, from a reloaded model."""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np

import dpfm
from benchmarks.corpora import add_corpus_arguments, corpus_from
from benchmarks.reporting import Table, layers_name, widths
from benchmarks.scoring import own_predictor, perplexity


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_corpus_arguments(parser)
    depths = [(128,), (128, 64), (128, 64, 32)]
    parser.add_argument("--layers", type=widths, nargs="+", default=depths)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument(
        "--settings",
        type=json.loads,
        nargs="+",
        default=[{}],
        help="""DPFM's settings as JSON, such as '{"max_iter": 2500}'""",
    )


def run(arguments: argparse.Namespace) -> None:
    corpus = corpus_from(arguments)
    table = Table("Layers", "Settings", "Iterations", "Seconds", "Active factors", "Perplexity")
    for settings in arguments.settings:
        for layers in arguments.layers:
            scores, seconds = [], []
            for seed in arguments.seeds:
                model = dpfm.DPFM(
                    layers,
                    n_jobs=arguments.threads,
                    random_state=seed,
                    **{"likelihood": "poisson"} | settings,
                )
                started = time.perf_counter()
                model.fit(corpus.train)
                seconds.append(time.perf_counter() - started)
                with tempfile.TemporaryDirectory() as folder:
                    model.save(Path(folder, "model.dpfm"))
                    model = dpfm.load(Path(folder, "model.dpfm"))
                scores.append(perplexity(own_predictor(model), corpus))
            spread = f" (sd {np.std(scores, ddof=1):.1f})" if len(scores) > 1 else ""
            table.add(
                layers_name(layers),
                ", ".join(f"{name}={value}" for name, value in settings.items()) or "default",
                model.n_iter_,
                f"{np.mean(seconds):.0f}",
                layers_name(tuple(layer.active.sum() for layer in model.layers_)),
                f"{np.mean(scores):.1f}{spread}",
            )
