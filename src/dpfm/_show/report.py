"""The report: one HTML file, with the page's code and the model's summary inside it."""

import base64
import hashlib
import json
from dataclasses import dataclass
from string import Template
from typing import Any, Self

import numpy as np

from dpfm import quality
from dpfm._counts import Columns, Counts
from dpfm._data.inputs import all_rows
from dpfm._data.passages import PLACE
from dpfm._posterior import Posterior
from dpfm._results import convergence, decisions, intervals, quotes, stability, typical
from dpfm._results.edit_file import fingerprint
from dpfm._results.factors import top
from dpfm._results.prediction import Predictor
from dpfm._show.exports import asset
from dpfm._show.hierarchy import Factor, build_hierarchy, joined
from dpfm._utils.files import PathLike, replacing
from dpfm._version import __version__

_SHOWN = 15  # features of a factor
_SEARCHED = 50
_LINKS = 24  # of a factor, in each direction
_TYPICAL_ROWS = 5
_LONGEST_NAME = 240  # characters
_TRACE_POINTS = 300
_SCRIPTS = ("elements", "marks", "overview", "factor", "fit", "compare", "main")


@dataclass
class ShownRows:
    """The data, and what the user lets the report say of single rows."""

    counts: Counts
    show_names: bool
    texts: Any  # False, True, or one for each row

    @classmethod
    def of(cls, columns: Columns, X: Any, show_names: bool, texts: Any) -> Self | None:
        if X is None:
            if show_names or texts is not False:
                raise ValueError("Rows can be shown only if the data are given.")
            return None
        counts = all_rows(columns, X)
        if texts is True:
            texts = typical.kept_texts(counts) or True
        if isinstance(texts, bool | None):
            return cls(counts, show_names, bool(texts))
        if isinstance(texts, str) or len(texts := list(texts)) != len(counts):
            raise ValueError(f"row_text must be True, or a text for each of {len(counts):,} rows.")
        return cls(counts, show_names, texts)

    def describe(self, line: dict[Any, Any]) -> dict[str, Any]:
        """What may be said of a line of `top_rows`. Every second piece of its text is marked."""
        entry = {name: line[name] for name in ("position", "tokens")}
        if self.show_names and self.counts.row_names is not None:
            entry |= {"name": str(line["row"])[:_LONGEST_NAME], "passage": line.get(PLACE)}
        if self.texts is True:
            entry["text"] = [joined(line["words"])[: quotes.LENGTH]]
        elif self.texts is not False:
            entry["text"] = quotes.pieces(line["quote"], line["spans"])
        return entry | {"share": _short(line["share"])}


def _short(value: float) -> float | None:
    return float(f"{value:.4g}") if np.isfinite(value) else None


def _factors(
    posterior: Posterior, levels: list[list[Factor]]
) -> tuple[list[list[dict[str, Any]]], list[str]]:
    """Features are given by their place in one list of names."""
    places: dict[int, int] = {}

    def listing(pairs: list[tuple[int, float]]) -> list[list[Any]]:
        return [[places.setdefault(at, len(places)), _short(weight)] for at, weight in pairs]

    def describe(factor: Factor) -> dict[str, Any]:
        links = factor.children[:_LINKS]
        links += [link for link in factor.children[_LINKS:] if link is link.child.parents[0]]
        return {
            "number": factor.number,
            "name": factor.name,
            "prevalence": _short(factor.prevalence),
            "divergence": _short(factor.divergence),
            "heaviest": listing(factor.heaviest),
            "relevant": listing(factor.relevant[:_SHOWN]),
            "kinds": [
                {
                    "name": name,
                    "heaviest": listing(own.heaviest[:_SHOWN]),
                    "relevant": listing(own.relevant[:_SHOWN]),
                }
                for name, own in factor.kinds.items()
            ],
            "children": [
                [link.child.number, _short(link.weight), _short(link.share)] for link in links
            ],
        }

    layers = [[describe(factor) for factor in level] for level in levels]
    shown = [
        (factor.number, column, entry)
        for factor, own in zip(levels[0], layers[0], strict=True)
        for part, entries in zip(
            factor.kinds.values() or [factor], own["kinds"] or [own], strict=True
        )
        for order in ("heaviest", "relevant")
        for (column, _), entry in zip(getattr(part, order)[:_SHOWN], entries[order], strict=False)
    ]
    cells, where = np.unique([cell[:2] for cell in shown], axis=0, return_inverse=True)
    ends = intervals.weight_intervals(posterior, cells[:, 0], cells[:, 1], 0.9)
    for (*_, entry), at in zip(shown, where.ravel(), strict=True):
        entry += map(_short, ends[:, at])
    return layers, [name[:_LONGEST_NAME] for name in posterior.column_names()[list(places)]]


def _add_classes(posterior: Posterior, topics: list[dict[str, Any]]) -> list[str]:
    if not len(classes := decisions.classes(posterior)):
        return []
    weights = decisions.class_topic_weights(posterior)
    for topic in topics:
        own = weights[:, topic["number"]]
        best = top(own, 5)
        topic["classes"] = [
            [int(at), _short(own[at])] for at in best if own[at] >= 0.02 or at == best[0]
        ]
    return [str(label) for label in classes]


def _add_rows(predictor: Predictor, layers: list[list[dict[str, Any]]], rows: ShownRows) -> None:
    texts = None if isinstance(rows.texts, bool) else rows.texts
    for level, factors in enumerate(layers):
        best = typical.top_rows(predictor, rows.counts, None, _TYPICAL_ROWS, level, texts)
        weights = predictor.posterior.projected(level)[[factor["number"] for factor in factors]]
        coherence = quality.coherence(weights, rows.counts.matrix)
        for factor, npmi in zip(factors, coherence, strict=True):
            lines = best[best.factor == factor["number"]].to_dict("records")
            factor |= {"coherence": _short(npmi), "rows": list(map(rows.describe, lines))}


def _fit(posterior: Posterior) -> dict[str, Any]:
    history = posterior.history.frame()
    kept = np.unique(np.linspace(1, posterior.n_iter, _TRACE_POINTS).round().astype(int))
    chains = [own for _, own in history[history.iteration.isin(kept)].groupby("chain")]
    can_diagnose = posterior.n_iter - posterior.burn_in >= convergence.FEWEST_ITERATIONS
    table = convergence.diagnose(posterior) if can_diagnose else None
    return {
        "iterations": kept.tolist(),
        "burnIn": posterior.burn_in,
        "draws": len(posterior.chains[0]),
        "likelihood": [own.log_likelihood.round(4).tolist() for own in chains[:8]],
        "active": [
            chains[0][f"active_factors_{level}"].tolist()
            for level in range(posterior.structure.depth)
        ],
        "diagnostics": None
        if table is None
        else [[name, *map(_short, line)] for name, line in table.iterrows()],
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
    given = {"title": title, "inference": inference, "comparisons": comparisons}
    with replacing(path) as file:
        file.write(_render(_summarise(predictor, rows) | given))


def _summarise(predictor: Predictor, rows: ShownRows | None) -> dict[str, Any]:
    posterior = predictor.posterior
    levels = build_hierarchy(posterior, _SEARCHED, min_weight=0.01)
    layers, features = _factors(posterior, levels)
    for level, factors in enumerate(layers):
        for entry, own in zip(factors, levels[level], strict=True):
            if own.stability is not None:
                entry["stability"] = _short(own.stability)
            entry["doubtful"] = bool(own.is_doubtful or posterior.has_structure is False)
    if rows:
        _add_rows(predictor, layers, rows)
    dropped = posterior.layers[0].prevalence[list(posterior.dropped)]
    return {
        "version": __version__,
        "fingerprint": fingerprint(posterior),
        "dropped": [len(dropped), _short(dropped.sum())],
        "shape": [posterior.n_rows, posterior.columns.size],
        "widths": list(posterior.structure.widths),
        "link": posterior.structure.link,
        "likelihood": posterior.structure.likelihood,
        "shown": _SHOWN,
        "features": features,
        "classes": _add_classes(posterior, layers[0]),
        "layers": layers,
        "fit": _fit(posterior),
    }


def _digest(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def _render(summary: dict[str, Any]) -> bytes:
    """The page's policy lets only its own script and style run, and forbids every request."""
    script, style = "\n".join(asset(f"{own}.js") for own in _SCRIPTS), asset("report.css")
    data = json.dumps(summary, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    page = Template(asset("report.html")).substitute(
        script=script,
        script_digest=_digest(script),
        style=style,
        style_digest=_digest(style),
        data=data.replace("<", "\\u003c"),  # no name can then close the element that holds it
    )
    return page.encode(errors="backslashreplace")
