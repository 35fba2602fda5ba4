"""Figures of a fitted model. Each function draws on ``ax``, or on a new figure, and returns it.

They need matplotlib, which comes with the ``plot`` extra. A factor may be given by its number or
its name. One that has a name is called by that alone, and any other by its number and its words.
"""

import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from dpfm._evaluate.editing import factor_number
from dpfm._evaluate.factors import ranking, top
from dpfm._evaluate.new_rows import model_rows
from dpfm._rows.inputs import all_rows
from dpfm._support.checks import one_of, whole_number
from dpfm._tools.effects import covariates
from dpfm._tools.show import canvas, effect_figures, graph_figure, structure_figure
from dpfm._tools.show.canvas import BLUE, GREY, PALE
from dpfm._tools.show.exports import percent
from dpfm._tools.show.hierarchy import Factor, build_hierarchy, factor_noun

__all__ = [
    "classes",
    "effects",
    "expected_shares",
    "graph",
    "prevalence",
    "structure",
    "top_features",
    "topic_count",
    "trace",
    "weights",
    "wording",
]

_LEAST_LINK = 0.02  # of a meta-topic's weight


def _factors(model: Any, layer: int, n_features: int) -> list[Factor]:
    """A layer's active factors, with their links."""
    hierarchy = build_hierarchy(model._posterior, n_features, _LEAST_LINK)
    return hierarchy[model._posterior.layer_number(layer)]


def _meta_topics(model: Any, layer: int, n_features: int) -> list[Factor]:
    if len(model.layers_) < 2:
        raise ValueError("This model has one layer, so it has no meta-topics.")
    return _factors(model, whole_number("layer", layer, 1, len(model.layers_) - 1), n_features)


def _find(model: Any, factors: list[Factor], given: Any) -> Factor:
    """The one of a layer's factors that has this number or name."""
    layer = factors[0].layer
    number = factor_number(model._posterior, given, layer) if isinstance(given, str) else given
    for factor in factors:
        if factor.number == number:
            return factor
    active = sorted(factor.number for factor in factors)
    raise ValueError(f"There is no active {factor_noun(layer)} {given!r}; there are {active}.")


def _find_all(model: Any, factors: list[Factor], given: Any) -> list[Factor]:
    """`_find` for one factor or for several, without repeats."""
    if isinstance(given, str) or not np.iterable(given):
        given = [given]
    return list(dict.fromkeys(_find(model, factors, factor) for factor in given))


def _caption(factor: Factor, n_features: int) -> str:
    return factor.name or f"{factor.number}  {factor.words(n_features)}"


def _title(factor: Factor, n_features: int) -> str:
    return factor.name or f"{factor.title.capitalize()}: {factor.words(n_features)}"


def _title_with_size(factor: Factor) -> str:
    return f"{factor.name or factor.title.capitalize()} ({percent(factor.prevalence)})"


def prevalence(
    model: Any, n_topics: int = 20, *, layer: int = 0, n_features: int = 4, ax: Any = None
) -> Any:
    """The largest factors' shares of the tokens, as bars. Weak topics without names are left out.

    Parameters
    ----------
    n_topics : int, default=20
        The most factors to show.
    layer : int, default=0
        0 for topics, 1 for meta-topics, and so on.
    model, n_features, ax
        As for `graph`.

    Returns
    -------
    matplotlib.axes.Axes
    """
    factors = [factor for factor in _factors(model, layer, n_features) if not factor.is_foldable]
    factors.sort(key=lambda factor: -factor.prevalence)
    shown = factors[: whole_number("n_topics", n_topics, 1)]
    ax = canvas.axes(ax, 7.5, 0.8 + 0.26 * len(shown))
    ax.barh(np.arange(len(shown)), [factor.prevalence for factor in shown], color=PALE)
    canvas.set_ticks(ax.yaxis, [_caption(factor, n_features) for factor in shown], 44)
    ax.set_ylim(len(shown) - 0.4, -0.6)
    canvas.as_percentages(ax.xaxis)
    ax.set_xlabel("Share of all tokens")
    return ax


def graph(
    model: Any,
    meta_topics: int | str | Sequence[int | str] | None = None,
    *,
    layer: int = 1,
    n_topics: int = 4,
    n_features: int = 6,
    ax: Any = None,
) -> Any:
    """Meta-topics as circles, joined to their strongest topics as boxes of words.

    Parameters
    ----------
    model : DPFM or DPFMClassifier
        A fitted model.
    meta_topics : int, str or a sequence of them, optional
        By default the six largest of the best grade.
    layer : int, default=1
        The layer of the meta-topics.
    n_topics : int, default=4
        Topics for each meta-topic. Weak ones without names are left out.
    n_features : int, default=6
        Columns to call each topic by.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    factors = _meta_topics(model, layer, n_features)
    if meta_topics is None:
        meta_topics = [factor.number for factor in factors[:6]]
    n_topics = whole_number("n_topics", n_topics, 1)
    parents = _find_all(model, factors, meta_topics)
    links = [link for parent in parents for link in parent.leading_children(n_topics)]
    if not links:
        raise ValueError("meta_topics is empty.")
    captions = {link.child: _caption(link.child, n_features) for link in links}
    captions |= {parent: _caption(parent, min(3, n_features)) for parent in parents}
    return graph_figure.draw(parents, links, captions, ax)


def weights(
    model: Any,
    meta_topic: int | str,
    *,
    layer: int = 1,
    n_labels: int = 5,
    n_features: int = 3,
    ax: Any = None,
) -> Any:
    """The topics' parts of a meta-topic's tokens, with the highest peaks labelled.

    Parameters
    ----------
    meta_topic : int or str
        Its number or name.
    n_labels : int, default=5
        Peaks to label.
    model, layer, n_features, ax
        As for `graph`.

    Returns
    -------
    matplotlib.axes.Axes
    """
    factor = _find(model, _meta_topics(model, layer, n_features), meta_topic)
    values = model._posterior.by_tokens[layer].components[factor.number]
    heaviest = factor.children[: whole_number("n_labels", n_labels, 1)]
    peaks = sorted(heaviest, key=lambda link: link.child.number)
    ax = canvas.axes(ax, 7.5, 3.6)
    ax.vlines(np.arange(len(values)), 0, values, color=BLUE, linewidth=2)
    # Labels have slots of their own above the peaks, in the peaks' order, so that none can overlap.
    room = min(0.6, (n_features + 2) * 11 / canvas.points(ax)[1])
    ceiling = 1.15 * values.max() / (1 - room)
    ax.set(xlim=(-1, len(values)), ylim=(0, ceiling))
    ax.set(xlabel=factor_noun(layer - 1).capitalize(), ylabel="Part of its tokens")
    canvas.as_percentages(ax.yaxis)
    ax.xaxis.get_major_locator().set_params(integer=True)
    bottom, width = ceiling * (1 - room), 0.92 / len(peaks)
    for slot, link in enumerate(peaks):
        child = link.child
        middle = -1 + (len(values) + 1) * (slot + 0.5) / len(peaks)
        lines = (
            textwrap.wrap(child.name, 16) if child.name else [str(child.number), *child.features]
        )
        canvas.write(ax, middle, bottom, lines, 9, width, ha="center", va="bottom")
        heights = [link.weight, 1.03 * values.max(), bottom - 0.01 * ceiling]
        ax.plot([child.number, child.number, middle], heights, ":", color=GREY, linewidth=0.6)
    canvas.set_title(ax, _title_with_size(factor))
    return ax


def top_features(
    model: Any, topic: int | str, n: int = 10, *, layer: int = 0, by: str = "weight", ax: Any = None
) -> Any:
    """A factor's top features as bars; a topic's have 90% intervals.

    Parameters
    ----------
    topic : int or str
        The factor's number or name.
    n : int, default=10
        How many features.
    layer : int, default=0
        The factor's layer.
    by : {"weight", "relevance", "distinctiveness"}, default="weight"
        How features are ranked.
    model, ax
        As for `graph`.

    Returns
    -------
    matplotlib.axes.Axes
    """
    factor = _find(model, _factors(model, layer, n), topic)
    topic = factor.number
    weights, scores = ranking(model._posterior, layer, by)
    columns = top(scores[topic], n)
    values = weights[topic, columns]
    ax = canvas.axes(ax, 5.5, 1 + 0.26 * len(values))
    rows = np.arange(len(values))
    ax.barh(rows, values, color=PALE)
    if layer == 0:
        ends = model.feature_intervals(topic, columns=columns)
        ax.hlines(rows, ends.lower, ends.upper, color="black", linewidth=1.2)
    canvas.set_ticks(ax.yaxis, model._posterior.column_names()[columns], 36)
    ax.set_ylim(len(values) - 0.4, -0.6)
    ax.set_xlabel("Weight, with 90% interval" if layer == 0 else "Weight")
    canvas.as_percentages(ax.xaxis)
    canvas.set_title(ax, _title_with_size(factor))
    return ax


def trace(model: Any, column: str = "log_likelihood", *, ax: Any = None) -> Any:
    """One column of ``history_`` against the iteration, for each chain, with the burn-in shaded.

    Parameters
    ----------
    column : str, default="log_likelihood"
        Which column.
    model, ax
        As for `graph`.

    Returns
    -------
    matplotlib.axes.Axes
    """
    history = model.history_
    history = history.dropna(subset=one_of("column", column, *history.columns))
    ax = canvas.axes(ax, 6.5, 3.4)
    ax.axvspan(0, min(model._posterior.burn_in, model.n_iter_), color="0.92", label="burn-in")
    for chain, lines in history.groupby("chain"):
        style = canvas.line_style(chain)
        ax.plot(lines.iteration, lines[column], linewidth=1.2, label=f"chain {chain}", **style)
    ax.set_xlim(0, model.n_iter_)
    ax.set(xlabel="Iteration", ylabel=column.replace("_", " ").capitalize())
    ax.legend(frameon=False)
    return ax


def topic_count(model: Any, *, ax: Any = None) -> Any:
    """The held-out score of each number of topics that the fit tried, with a standard error.

    Parameters
    ----------
    model, ax
        As for `graph`.

    Returns
    -------
    matplotlib.axes.Axes
    """
    posterior = model._posterior
    record = posterior.size_scores
    if record is None:
        raise ValueError(
            "This model has no scores by number of topics. A fit makes them from 25 rows or more, "
            "unless it has b or merge_duplicates=False; partial_fit and dpfm 0.4 do not."
        )
    ax = canvas.axes(ax, 6.5, 3.4)
    band = record.scores - record.errors, record.scores + record.errors
    ax.fill_between(record.sizes, *band, color=PALE, alpha=0.5, linewidth=0)
    ax.plot(record.sizes, record.scores, color=BLUE, marker=".", markersize=4)
    n_kept = int(posterior.fitted_layers[0].active.sum())
    ax.axvline(n_kept, color=GREY, linestyle=":", label=f"{n_kept} in the model")
    ax.xaxis.get_major_locator().set_params(integer=True)
    ax.set(xlabel="Topics", ylabel=f"{record.measure},\nin held-out rows")
    ax.legend(frameon=False, loc="lower right")
    return ax


def classes(model: Any, n_topics: int = 30, *, n_features: int = 4, ax: Any = None) -> Any:
    """A classifier's topics against its classes. Each class's best topics come first.

    Parameters
    ----------
    model : DPFMClassifier
        A fitted model.
    n_topics : int, default=30
        Topics in all.
    n_features, ax
        As for `graph`.

    Returns
    -------
    matplotlib.axes.Axes
    """
    topics = _factors(model, 0, n_features)
    if not hasattr(model, "classes_"):
        raise ValueError("This model has no classes; fit a DPFMClassifier.")
    table = model.class_topic_weights_.T[[topic.number for topic in topics]]
    homes = table.argmax(axis=1)
    # The classes take turns to choose their largest topics.
    turns = [(homes[:place] == home).sum() for place, home in enumerate(homes)]
    chosen = np.argsort(turns, kind="stable")[: whole_number("n_topics", n_topics, 1)]
    chosen = chosen[np.argsort(homes[chosen], kind="stable")]
    ax = canvas.axes(ax, 5 + 0.24 * table.shape[1], 2.2 + 0.22 * len(chosen))
    image = ax.imshow(table[chosen], cmap="Blues", vmin=0, vmax=1, aspect="auto")
    canvas.set_ticks(ax.yaxis, [_caption(topics[place], n_features) for place in chosen], 44)
    canvas.set_ticks(ax.xaxis, model.classes_, 26)
    ax.tick_params("x", labelrotation=90)
    ax.figure.colorbar(image, ax=ax, label="Share of the topic's labels", shrink=0.6)
    return ax


def structure(
    model: Any,
    X: Any,
    by: Any = None,
    *,
    layer: int = 0,
    n_topics: int = 12,
    n_features: int = 3,
    n_rows: int = 2000,
    ax: Any = None,
) -> Any:
    """A stacked bar of shares for each row, such as a cell, with the rows in groups.

    Within a group, rows are ordered by their largest factor, and then by its share. A group is as
    wide as it is large, but a rare one is widened until it can be seen.

    Parameters
    ----------
    X : counts
        Anything that its ``transform`` takes.
    by : str or array-like, optional
        Each row's group, in order; or the name of a column of an AnnData's ``obs``, or of the
        metadata or labels of ``X``. By default all rows are one group.
    layer : int, default=0
        0 for topics, 1 for meta-topics, and so on.
    n_topics : int, default=12
        The most factors to give a colour, up to 12. Those that are largest in some group get one.
    n_rows : int, default=2000
        Of more rows, only a fixed sample of about this many is inferred and drawn.
    model, n_features, ax
        As for `graph`.

    Returns
    -------
    matplotlib.axes.Axes
    """
    posterior = model._posterior
    layer = posterior.layer_number(layer)
    n_rows = whole_number("n_rows", n_rows, 1)
    n_topics = whole_number("n_topics", n_topics, 1, len(structure_figure.COLOURS))
    factors = _factors(model, layer, n_features)
    counts = all_rows(posterior.columns, X)
    if isinstance(by, str):
        by = covariates.gather(counts if isinstance(X, Iterator) else X, None, [by])[by]
    groups = structure_figure.as_groups([""] * len(counts) if by is None else by, len(counts))
    chosen = structure_figure.choose_rows(groups, n_rows)
    predictor = model._predictor("transform_sweeps")
    all_model_rows = model_rows(posterior, counts, predictor.threads)
    shares = predictor.describe(all_model_rows[np.concatenate(chosen)], layer)
    by_group = np.split(shares, np.cumsum([len(rows) for rows in chosen])[:-1])
    shown = structure_figure.leading(by_group, posterior.layers[layer].active, n_topics)
    captions = {number: _caption(_find(model, factors, number), n_features) for number in shown}
    return structure_figure.draw(by_group, groups, captions, ax)


def effects(
    model: Any,
    table: pd.DataFrame,
    term: str | None = None,
    *,
    n_topics: int = 20,
    n_features: int = 4,
    layer: int | None = None,
    ax: Any = None,
) -> Any:
    """A forest plot: one term's effect on each factor, with its interval.

    Parameters
    ----------
    table : DataFrame
        What its ``effects`` returned, or some lines of that.
    term : str, optional
        Which term; by default the first.
    n_topics : int, default=20
        The most factors to show. Those with the largest effects, of either sign, are chosen.
    layer : int, optional
        The factors' layer. Only a table that was read back from a file needs it.
    model, n_features, ax
        As for `graph`.

    Returns
    -------
    matplotlib.axes.Axes
    """
    lines = effect_figures.largest(table, term, whole_number("n_topics", n_topics, 1))
    factors = _factors(model, table.attrs.get("layer", 0) if layer is None else layer, n_features)
    captions = [_caption(_find(model, factors, number), n_features) for number in lines.factor]
    return effect_figures.forest(lines, captions, ax)


def expected_shares(
    model: Any,
    table: pd.DataFrame,
    topic: int | str | Sequence[int | str],
    *,
    n_features: int = 4,
    layer: int | None = None,
    ax: Any = None,
) -> Any:
    """Shares as curves with bands, one for each factor and group; or else as points.

    Parameters
    ----------
    table : DataFrame
        What its ``expected_shares`` returned.
    topic : int, str or a sequence of them
        One factor, or several.
    model, n_features, layer, ax
        As for `effects`.

    Returns
    -------
    matplotlib.axes.Axes
    """
    if layer is None:
        layer = getattr(table, "attrs", {}).get("layer", 0)
    factors = _find_all(model, _factors(model, layer, n_features), topic)
    if not factors:
        raise ValueError("topic is empty.")
    captions = {factor.number: _caption(factor, n_features) for factor in factors}
    ax = effect_figures.shares(effect_figures.of_factors(table, list(captions)), captions, ax)
    if len(factors) == 1:
        canvas.set_title(ax, _title(factors[0], n_features))
    return ax


def wording(model: Any, table: pd.DataFrame, n: int = 6, *, ax: Any = None) -> Any:
    """The words that each group uses for a topic more than the others do, with intervals.

    Parameters
    ----------
    table : DataFrame
        What its ``wording`` returned, or some lines of that.
    n : int, default=6
        Words for each group: those whose intervals have the highest lower ends.
    model, ax
        As for `graph`.

    Returns
    -------
    matplotlib.axes.Axes
    """
    ax = effect_figures.wording(table, whole_number("n", n, 1), ax)
    if "topic" in table.attrs:  # a table that was read back from a file does not say
        canvas.set_title(ax, _title(_find(model, _factors(model, 0, 4), table.attrs["topic"]), 4))
    return ax
