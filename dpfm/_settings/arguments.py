"""Each setting's default, check and help, and where it applies.

The estimators inherit these fields, and so get their constructors. Their docstrings, the command
line's flags and the warnings about settings without effect are all made from them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from dpfm._settings import checks
from dpfm._settings.checks import LearningRate, anything, choice, optional, real, whole
from dpfm._settings.declaring import (
    ALWAYS,
    STEERS_FIT,
    STEERS_SVI,
    Need,
    changed,
    setting,
)
from dpfm._settings.known_topics import KNOWN_TOPICS

MAX_ROWS = 10**12
MAX_SWEEPS = 1000
USUAL_ETA = 0.05

_DECAYING_STEPS = Need(
    lambda call: call.settings.learning_rate == "robbins-monro", "a learning_rate of your own"
)
_VALIDATION = Need(lambda call: call.has_validation, "a fit without validation")
_KEYWORDS = Need(lambda call: bool(call.settings.keywords), "a model without keywords")
_DRAWN_COUNTS = Need(
    lambda call: call.way == "gibbs" or call.settings.eta != "learn",
    "SVI, whose averaged counts are too smooth to learn it from",
)
SWEEPING_RULE = Need(
    lambda call: call.settings.decision != "evidence", 'decision="evidence", which sweeps no rows'
)


@dataclass(eq=False, repr=False)
class Arguments:
    """The settings of `DPFM`, as they were given. scikit-learn wants them stored untouched."""

    layers: int | Sequence[int] = setting(
        (128, 64), checks.WIDTHS, "The most factors that each layer may use, from the data upward."
    )
    _: KW_ONLY
    inference: str = setting(
        "gibbs",
        choice("gibbs", "svi"),
        "Gibbs sampling in memory, or stochastic variational inference on minibatches.",
        uses=ALWAYS,
    )
    link: str = setting(
        "bernoulli",
        choice("bernoulli", "gamma"),
        "How a layer acts on the one below: by switching its factors on and off, or by setting "
        "their expected weights.",
    )
    likelihood: str = setting(
        "auto",
        choice("auto", "poisson", "negative_binomial"),
        'The negative binomial expects a column that a row has used to be used again. "auto" '
        'takes it if the counts have more repeats than topics explain, and is "poisson" if '
        "``b`` is set.",
    )
    max_iter: int | None = setting(
        None,
        optional(whole(1, MAX_ROWS)),
        "Sweeps or minibatches of each chain. With None, sweeps go on until the fit has settled, "
        "and at most to 1,000; and there are 2,000 minibatches, and at least one pass.",
        may_change_on_resume=True,
    )
    burn_in: int | None = setting(
        None,
        optional(whole(0, MAX_ROWS)),
        "Iterations before the first stored draw. None is two fifths of a given ``max_iter``.",
    )
    n_chains: int | None = setting(
        None,
        optional(whole(1, 1000)),
        "Predictions pool the chains, and components and shares come from the first. The others "
        "start from half of the rows, which shows the topics' `stability`. None is three short "
        "chains if Gibbs sampling chooses its own length, and else one.",
    )
    n_draws: int = setting(
        30,
        whole(1),
        "Posterior draws to store, at most one from each iteration after the burn-in. Every "
        "prediction is averaged over them. With a given ``n_chains``, each chain stores this many. "
        "A fit that chooses its own length stores up to a fifth fewer on a large corpus.",
    )
    eta: float | Sequence[float] | str = setting(
        "auto",
        checks.ETA,
        'The Dirichlet prior of each layer\'s components. "auto" is 0.05, and less beyond 20,000 '
        'columns. "1/K" is the paper\'s; "learn" samples it with the rest, under Gibbs.',
        need=_DRAWN_COUNTS,
    )
    b: float | None = setting(
        None,
        optional(real(1e-3, 1 - 1e-3)),
        "The paper's fixed gamma scale b / (1 - b), in every layer; the paper has 0.5. With None, "
        "each row learns its own scale in layer 0.",
    )
    kernel: str = setting(
        "auto",
        choice("auto", "collapsed", "blocked"),
        'How counts are given to factors. Both sample the same posterior; "auto" chooses row by '
        "row.",
    )
    merge_duplicates: bool = setting(
        True,
        checks.SWITCH,
        "Whether a fit merges copies, keeps only as many topics as the rows show and none that is "
        "mostly one row's, and groups the topics under as many meta-topics as their use shows.",
    )
    batch_size: int = setting(128, whole(1), "Rows in one of SVI's minibatches.", uses=STEERS_SVI)
    learning_rate: LearningRate = setting(
        "robbins-monro",
        checks.LEARNING_RATE,
        "SVI's step size: ``(step + tau) ** -kappa``, a constant, or ``learning_rate(step)``.",
        uses=STEERS_SVI,
    )
    kappa: float = setting(
        0.51, real(0, 1), "How fast the step size decays.", uses=STEERS_SVI, need=_DECAYING_STEPS
    )
    tau: float = setting(
        64,
        real(0, 1e12),
        "How many steps that decay is ahead at the start.",
        uses=STEERS_SVI,
        need=_DECAYING_STEPS,
    )
    local_sweeps: int | None = setting(
        None,
        optional(whole(1, MAX_SWEEPS)),
        "SVI's sweeps of each row in a minibatch. None is 14 for short rows, down to 6 for long.",
        uses=STEERS_SVI,
    )
    shuffle: bool = setting(
        True,
        checks.SWITCH,
        "Whether SVI takes the rows in a new random order in each epoch.",
        uses=STEERS_SVI,
    )
    total_samples: int | None = setting(
        None,
        optional(whole(1, MAX_ROWS)),
        "The rows in the whole corpus, for `partial_fit` and for an iterable of parts.",
        uses=STEERS_SVI,
    )
    evaluate_every: int = setting(
        100,
        whole(1),
        "Iterations between scores of the ``validation`` rows given to `fit`.",
        uses=STEERS_FIT,
        need=_VALIDATION,
        may_change_on_resume=True,
    )
    n_iter_no_change: int | None = setting(
        3,
        optional(whole(1, MAX_ROWS)),
        "Stop after this many such scores without a gain. None never stops.",
        uses=STEERS_FIT,
        need=_VALIDATION,
        may_change_on_resume=True,
    )
    transform_sweeps: int = setting(
        1,
        whole(1, MAX_SWEEPS),
        "A multiple of the sweeps that a new row makes for its shares and activations.",
        uses=ALWAYS,
        may_change_on_resume=True,
    )
    predict_sweeps: int = setting(
        3,
        whole(1, MAX_SWEEPS),
        "Sweeps of a new row at each stored draw, for predictions and perplexity.",
        uses=ALWAYS,
        may_change_on_resume=True,
    )
    output_layer: int = setting(
        0,
        anything("int"),
        "The layer that `transform` and `get_feature_names_out` speak of.",
        uses=ALWAYS,
        may_change_on_resume=True,
    )
    n_jobs: int | None = setting(
        None,
        optional(checks.N_JOBS),
        "Threads. None is every core that this process may use. Results do not depend on it.",
        uses=ALWAYS,
        may_change_on_resume=True,
    )
    random_state: Any = setting(
        0, anything("int, RandomState, Generator or None"), "The seed. None takes a fresh one."
    )
    verbose: bool | int | str = setting(
        "auto",
        checks.VERBOSE,
        'Whether to show a progress bar. "auto" shows it in a terminal or a notebook.',
        uses=ALWAYS,
        may_change_on_resume=True,
    )
    keywords: Mapping[str, Sequence[str]] | None = setting(
        None,
        optional(checks.KEYWORDS),
        "Topics to look for, each with a name and a few of its words. They come first, in order, "
        "after any known topics, and are never merged or dropped. One that the data do not support "
        "stays small, with a warning.",
    )
    keyword_weight: float = setting(
        1,
        real(1e-3, 1e3),
        "Multiplies the pull of the keywords, which also grows with the corpus.",
        need=_KEYWORDS,
    )
    group_weights: Mapping[str, int] | None = setting(
        None,
        optional(checks.GROUP_WEIGHTS),
        "The tokens that one observation counts for, in some kinds of columns. The others have 1.",
    )
    fixed_topics: Any = setting(
        None,
        optional(KNOWN_TOPICS),
        "Known topics, such as signatures or an atlas, matched to the columns by name. They come "
        "first and never change. The rest of the first layer is for the topics that they lack.",
    )


@dataclass(eq=False, repr=False, kw_only=True)
class ClassifierArguments(Arguments):
    """The settings of `DPFMClassifier`, as they were given."""

    n_chains: int | None = changed(Arguments, "n_chains", default=1)
    eta: float | Sequence[float] | str = changed(Arguments, "eta", default=USUAL_ETA)
    merge_duplicates: bool = changed(
        Arguments,
        "merge_duplicates",
        default=False,
        help="As for `DPFM`. It is off, since it would merge each class's topics, which start out "
        "alike, and so cost accuracy.",
    )
    predict_sweeps: int = changed(
        Arguments,
        "predict_sweeps",
        help='Sweeps of a new row at each stored draw, for perplexity and ``decision="shares"``.',
        need=SWEEPING_RULE,
    )
    label_weight: int = setting(
        50,
        whole(1, 10_000),
        "How many tokens a row's label counts for while the topics are learnt.",
    )
    label_form: str = setting(
        "exact",
        choice("exact", "poisson"),
        "Whether labels are draws from the row's shares, as in the paper, or further counts.",
    )
    decision: str = setting(
        "evidence",
        choice("evidence", "shares"),
        '"evidence" is a softmax on the row\'s evidence for each topic, and on its columns. '
        "\"shares\" is the paper's rule: the topics' classes, weighted by the row's shares.",
        uses=ALWAYS,
        may_change_on_resume=True,
    )
    unlabelled: Any = setting(
        None,
        anything("label"),
        'A label that means "unknown", such as -1. None and NaN always do.',
        uses=ALWAYS,
    )
