"""The report: one HTML file, with the page's code and the model's summary inside it."""

import base64
import hashlib
import json
import math
from dataclasses import dataclass
from functools import cached_property
from string import Template
from typing import Any, Self

import numpy as np

from dpfm._decision import decisions
from dpfm._evaluate import convergence, grades, intervals, stability
from dpfm._evaluate.edit_file import fingerprint
from dpfm._evaluate.explained_rows import ExplainedRows
from dpfm._evaluate.factors import top
from dpfm._evaluate.prediction import Predictor
from dpfm._model.agreement import cosines_between
from dpfm._model.posterior import Posterior
from dpfm._rows.counts import Counts
from dpfm._rows.inputs import all_rows
from dpfm._rows.passages import PLACE
from dpfm._support.files import PathLike, replacing
from dpfm._tools.show import quotes, typical
from dpfm._tools.show.exports import asset
from dpfm._tools.show.hierarchy import Factor, build_hierarchy, joined
from dpfm._version import __version__

_SHOWN = 15  # features of a factor that the page shows
_SEARCHED = 50  # and that its search covers
_LINKS = 24  # of a factor, in each direction
_TYPICAL_ROWS = 5
_NEAREST = 3  # topics that a page offers for merging
_LONGEST_NAME = 240  # characters
_TRACE_POINTS = 300
_SCRIPTS = ("elements", "marks", "overview", "factor", "fit", "compare", "main")


@dataclass
class ShownRows:
    """The data, and what the user lets the report say of single rows."""

    predictor: Predictor
    counts: Counts
    show_names: bool
    texts: Any  # False, True, or one for each row

    @classmethod
    def of(cls, predictor: Predictor, X: Any, show_names: bool, texts: Any) -> Self | None:
        """Check what the user asks to show of the rows. Without data, the result is None."""
        if X is None:
            if show_names or texts is not False:
                raise ValueError("Rows can be shown only if the data are given.")
            return None
        counts = all_rows(predictor.posterior.columns, X)
        if texts is True:
            kept_texts = typical.kept_texts(counts)
            if kept_texts:
                texts = kept_texts
        if isinstance(texts, bool | None):
            return cls(predictor, counts, show_names, bool(texts))
        if not isinstance(texts, str):
            texts = list(texts)
        if isinstance(texts, str) or len(texts) != len(counts):
            raise ValueError(f"row_text must be True, or a text for each of {len(counts):,} rows.")
        return cls(predictor, counts, show_names, texts)

    @cached_property
    def explained(self) -> ExplainedRows:
        return ExplainedRows.of(self.predictor, self.counts)

    def describe(self, line: dict[Any, Any]) -> dict[str, Any]:
        """What may be said of a line of `top_rows`. Every second piece of its text is marked."""
        entry = {"position": line["position"], "tokens": line["tokens"]}
        if self.show_names and self.counts.row_names is not None:
            entry["name"] = str(line["row"])[:_LONGEST_NAME]
            entry["passage"] = line.get(PLACE)
        if self.texts is True:
            entry["text"] = [joined(line["words"])[: quotes.LENGTH]]
        elif self.texts is not False:
            entry["text"] = quotes.pieces(line["quote"], line["spans"])
        entry["share"] = _rounded(line["share"])
        return entry


def _rounded(value: float) -> float | None:
    """The value to four significant digits, or None if it is not finite."""
    return float(f"{value:.4g}") if math.isfinite(value) else None


def _describe_factor(factor: Factor, feature_indices: dict[int, int]) -> dict[str, Any]:
    """A factor's entry in the summary.

    A feature is given by its index in the page's one list of names. ``feature_indices`` has those
    by column, and gains any columns that are new to it.
    """

    def listing(features: list[tuple[int, float]]) -> list[list[Any]]:
        lines = []
        for column, weight in features:
            index = feature_indices.setdefault(column, len(feature_indices))
            lines.append([index, _rounded(weight)])
        return lines

    links = factor.children[:_LINKS]
    # A child keeps the link to its main parent, however light that is.
    links += [link for link in factor.children[_LINKS:] if link is link.child.parents[0]]
    entry = {
        "number": factor.number,
        "name": factor.name,
        "prevalence": _rounded(factor.prevalence),
        "grade": factor.grade,
        "rank": factor.rank,
        "isFoldable": factor.is_foldable,
        "divergence": _rounded(factor.divergence),
        "heaviest": listing(factor.heaviest),
        "relevant": listing(factor.relevant[:_SHOWN]),
        "kinds": [
            {
                "name": name,
                "heaviest": listing(features.heaviest[:_SHOWN]),
                "relevant": listing(features.relevant[:_SHOWN]),
            }
            for name, features in factor.kinds.items()
        ],
        "children": [
            [link.child.number, _rounded(link.weight), _rounded(link.share)] for link in links
        ],
    }
    if factor.stability is not None:
        entry["stability"] = _rounded(factor.stability)
    return entry


def _add_intervals(posterior: Posterior, topics: list[dict[str, Any]], columns: list[int]) -> None:
    """Add the ends of a 90% interval to the line of each feature that is shown for a topic.

    ``columns`` has the column of each feature in the page's list of names.
    """
    lines = []
    cells = []  # the topic and the column of each line
    for topic in topics:
        listings = topic["kinds"] if topic["kinds"] else [topic]
        for listing in listings:
            for line in listing["heaviest"][:_SHOWN] + listing["relevant"][:_SHOWN]:
                lines.append(line)
                cells.append((topic["number"], columns[line[0]]))
    distinct, indices = np.unique(cells, axis=0, return_inverse=True)
    lower, upper = intervals.weight_intervals(posterior, distinct[:, 0], distinct[:, 1], 0.9)
    for line, index in zip(lines, indices.ravel(), strict=True):
        line += [_rounded(lower[index]), _rounded(upper[index])]


def _add_nearest(posterior: Posterior, topics: list[dict[str, Any]]) -> None:
    """Add to each topic's entry the others that are most like it, with their likenesses."""
    numbers = [topic["number"] for topic in topics]
    departures = posterior.edited_profiles.departures[numbers]
    likenesses = cosines_between(departures, departures)
    np.fill_diagonal(likenesses, 0)
    for topic, with_others in zip(topics, likenesses, strict=True):
        places = [place for place in top(with_others, _NEAREST) if with_others[place] > 0]
        topic["nearest"] = [[numbers[place], _rounded(with_others[place])] for place in places]


def _add_coherences(posterior: Posterior, topics: list[dict[str, Any]]) -> None:
    """Add to each topic's entry the score by which it is weak or not, if the fit has one."""
    coherences = grades.coherences(posterior)
    for topic in topics:
        topic["coherence"] = _rounded(coherences[topic["number"]])


def _add_classes(posterior: Posterior, topics: list[dict[str, Any]]) -> list[str]:
    """Add a classifier's leading classes to each topic's entry, and return all classes' names."""
    classes = decisions.classes(posterior)
    if not len(classes):
        return []
    class_topic_weights = decisions.class_topic_weights(posterior)
    for topic in topics:
        weights = class_topic_weights[:, topic["number"]]
        best, *runners_up = top(weights, 5)
        shown = [best, *(code for code in runners_up if weights[code] >= 0.02)]
        topic["classes"] = [[int(code), _rounded(weights[code])] for code in shown]
    return [str(label) for label in classes]


def _add_rows(layers: list[list[dict[str, Any]]], rows: ShownRows) -> None:
    """Add each factor's most typical rows to its entry."""
    texts = None if isinstance(rows.texts, bool) else rows.texts
    for layer, entries in enumerate(layers):
        by_factor: dict[int, list[dict[str, Any]]] = {entry["number"]: [] for entry in entries}
        top_rows = typical.top_rows(rows.explained, None, _TYPICAL_ROWS, layer, texts)
        for line in top_rows.to_dict("records"):
            by_factor[line["factor"]].append(rows.describe(line))
        for entry in entries:
            entry["rows"] = by_factor[entry["number"]]


def _diagnostics(posterior: Posterior) -> list[list[Any]] | None:
    """The lines of the table of diagnostics, or None if the fit is too short for them."""
    if posterior.n_iter - posterior.burn_in < convergence.FEWEST_ITERATIONS:
        return None
    table = convergence.diagnose(posterior)
    return [[name, *map(_rounded, line)] for name, line in table.iterrows()]


def _describe_size_scores(posterior: Posterior) -> dict[str, Any] | None:
    """The held-out scores by number of topics, if the fit counted them."""
    record = posterior.size_scores
    if record is None:
        return None
    return {
        "measure": record.measure,
        "sizes": record.sizes.tolist(),
        "scores": list(map(_rounded, record.scores)),
        "errors": list(map(_rounded, record.errors)),
        "kept": int(posterior.fitted_layers[0].active.sum()),
    }


def _describe_fit(posterior: Posterior) -> dict[str, Any]:
    """The fit's entry in the summary: its thinned traces, its diagnostics and any warnings."""
    history = posterior.history.frame()
    iterations = np.unique(np.linspace(1, posterior.n_iter, _TRACE_POINTS).round().astype(int))
    thinned = history[history.iteration.isin(iterations)]
    traces = [trace for _, trace in thinned.groupby("chain")]
    return {
        "iterations": iterations.tolist(),
        "burnIn": posterior.burn_in,
        "draws": len(posterior.chains[0]),
        "likelihood": [trace.log_likelihood.round(4).tolist() for trace in traces[:8]],
        "active": [
            traces[0][f"active_factors_{layer}"].tolist()
            for layer in range(posterior.structure.depth)
        ],
        "diagnostics": _diagnostics(posterior),
        "sizeScores": _describe_size_scores(posterior),
        "size": posterior.describe_size(),
        "whyStabilityIsUnknown": stability.why_unknown(posterior),
        "hasStructure": posterior.has_structure,
        "unsettled": convergence.unsettled_reason(posterior),
    }


def write(
    predictor: Predictor,
    path: PathLike,
    title: str,
    inference: str,
    rows: ShownRows | None,
    comparisons: list[dict[str, Any]],
) -> None:
    """Write the report of the predictor's model to ``path``."""
    with replacing(path) as file:
        summary = _summarise(predictor, rows)
        summary |= {"title": title, "inference": inference, "comparisons": comparisons}
        file.write(_render(summary))


def _summarise(predictor: Predictor, rows: ShownRows | None) -> dict[str, Any]:
    """What the page's script needs to know of the model, ready to be written as JSON."""
    posterior = predictor.posterior
    feature_indices: dict[int, int] = {}
    layers = []
    for factors in build_hierarchy(posterior, _SEARCHED, min_weight=0.01):
        layers.append([_describe_factor(factor, feature_indices) for factor in factors])
    columns = list(feature_indices)
    _add_intervals(posterior, layers[0], columns)
    _add_nearest(posterior, layers[0])
    _add_coherences(posterior, layers[0])
    if rows is not None:
        _add_rows(layers, rows)
    classes = _add_classes(posterior, layers[0])
    dropped_prevalence = posterior.layers[0].prevalence[list(posterior.dropped)]
    return {
        "version": __version__,
        "fingerprint": fingerprint(posterior),
        "dropped": [len(dropped_prevalence), _rounded(dropped_prevalence.sum())],
        "shape": [posterior.n_rows, posterior.columns.size],
        "widths": list(posterior.structure.widths),
        "link": posterior.structure.link,
        "likelihood": posterior.structure.likelihood,
        "shown": _SHOWN,
        "weakBelow": grades.WEAK,
        "features": [name[:_LONGEST_NAME] for name in posterior.column_names()[columns]],
        "classes": classes,
        "layers": layers,
        "fit": _describe_fit(posterior),
    }


def _digest(text: str) -> str:
    """The hash by which the page's security policy names a script or a style."""
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def _render(summary: dict[str, Any]) -> bytes:
    """The whole page. Its policy lets only its own script and style run, and forbids requests."""
    script = "\n".join(asset(f"{name}.js") for name in _SCRIPTS)
    style = asset("report.css")
    data = json.dumps(summary, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    page = Template(asset("report.html")).substitute(
        script=script,
        script_digest=_digest(script),
        style=style,
        style_digest=_digest(style),
        data=data.replace("<", "\\u003c"),  # no name can then close the element that holds it
    )
    return page.encode(errors="backslashreplace")
