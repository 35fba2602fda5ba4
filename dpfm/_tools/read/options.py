"""The options of `read`. The command line makes a flag of each, and shows its help."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from typing import Any, Self

from dpfm._model.recipe import Recipe
from dpfm._support.checks import one_of, real_number, whole_number

TEXT_RULES = (
    "stop_words",
    "extra_stop_words",
    "token_pattern",
    "lowercase",
    "stemmer",
    "phrases",
    "passages",
)
# The options that each give one column of a table its role
ROLES = (
    "text_column",
    "row_column",
    "item_column",
    "count_column",
    "label_column",
    "group_column",
)
LIMITS = ("min_df", "max_df", "max_features")
VECTORS = ("embeddings", "embedding_prefix")
# These two sets apply to any input.
COMMON = ("keep_text", "format", "vocab", "groups", "labels", "thousands", *VECTORS, *LIMITS)
BATCHES = ("batch_column", "batches")

TABLE_OPTIONS = (*ROLES, *TEXT_RULES, "metadata_columns", "merge_spellings", "transpose", "totals")


def _option(value_type: str, help_text: str) -> Any:
    """A field of `Options`, with what the command line needs to make a flag of it."""
    return field(default=None, metadata={"kind": value_type, "help": help_text})


@dataclass(frozen=True)
class Options:
    """The options of `read`, in which None always means "work it out"."""

    format: str | None = _option("name", "the input's format, if it is not recognised")
    text_column: Any = _option("column", "the column of texts")
    row_column: Any = _option("column or none", "the column that names each row")
    item_column: Any = _option("column", "a long table's column of items")
    count_column: Any = _option("column or none", "a long table's counts; else each line is one")
    group_column: Any = _option("column", "the kinds of a long table's items, or an AnnData's var")
    label_column: Any = _option("column", "the column of labels, or a .mat file's variable")
    metadata_columns: Any = _option("columns", "columns to keep beside the counts, uncounted")
    vocab: Any = _option("file", "the columns' names, one a line")
    groups: Any = _option("file", "the columns' kinds, one a line")
    feature_types: bool | None = _option("switch", "read all 10x features, with types as kinds")
    labels: Any = _option("file", "the rows' labels: one a line, or a table with their names")
    batch_column: Any = _option("column", "the column of each row's batch, such as its donor")
    batches: Any = _option("file", "the rows' batches, in the same forms as labels")
    embeddings: Any = _option("file or none", "the rows' vectors, their column, or an encoder")
    embedding_prefix: str | None = _option("text", "what an encoder gets before each text")
    variable: str | None = _option("name", "a .mat file's matrix, or a .h5ad file's layer or raw")
    sheet: str | None = _option("name", "a workbook's sheet")
    transpose: bool | None = _option("switch", "whether the file has features in its rows")
    zero_based: bool | None = _option("switch", "whether svmlight's indices start at 0")
    separator: str | None = _option("character", "what separates a table's fields")
    header: bool | None = _option("switch", "whether a table's first line names its columns")
    quoting: bool | None = _option("switch", "whether quotation marks enclose fields")
    thousands: str | None = _option("character", "the mark between thousands: a comma or a point")
    totals: bool | None = _option("switch", "whether a last row or column named Total is a sum")
    encoding: str | None = _option("name", "the text's encoding, such as cp1251")
    merge_spellings: bool | None = _option("switch", "merge items that differ in case or spaces")
    stop_words: Any = _option("file", "words to leave out: languages, none or a file")
    extra_stop_words: Any = _option("file", "more words to leave out, beside those")
    stemmer: str | None = _option("language", "count words by their stems in this language")
    phrases: Any = _option(
        "file", "phrases to count as one word, one a line; or auto, to find pairs"
    )
    token_pattern: str | None = _option("pattern", "a regular expression that matches a word")
    lowercase: bool | None = _option("switch", "whether to put texts in lower case")
    passages: int | None = _option("number", "cut texts into rows of about so many words; 0: never")
    keep_text: bool | None = _option("python switch", "keep each text in the metadata")
    min_df: Any = _option("number", "the fewest rows, or share of rows, that a column is in")
    max_df: Any = _option("number", "the most rows, or share of rows, that a column is in")
    max_features: int | None = _option("number", "keep this many columns, the most widespread")

    @classmethod
    def checked(cls, values: dict[str, Any]) -> Self:
        """Options from keyword arguments. Switches become bools in ``values``, iterators lists."""
        types = {option.name: option.metadata["kind"] for option in fields(cls)}
        for name, value in values.items():
            if name not in types:
                raise TypeError(f"There is no option {name!r}; there are {', '.join(types)}.")
            if value is not None and types[name].endswith("switch"):
                values[name] = bool(one_of(name, value, True, False))
            elif isinstance(value, Iterator):  # it may be needed twice
                values[name] = list(value)
        return cls(**values)

    def __post_init__(self) -> None:
        for name in ("min_df", "max_df"):
            value = getattr(self, name)
            if isinstance(value, float):
                real_number(f"{name}, as a share,", value, 0, 1)
            elif value is not None:
                whole_number(name, value, 0)
        if self.max_features is not None:
            whole_number("max_features", self.max_features, 1)
        if self.passages is not None and 0 < whole_number("passages", self.passages, 0) < 5:
            raise ValueError(f"passages must be 5 words or more, or 0; got {self.passages}.")
        if self.thousands is not None:
            one_of("thousands", self.thousands, ",", ".")
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise ValueError(f"separator must be one character; got {self.separator!r}.")
        if not isinstance(self.embedding_prefix, str | None):
            raise ValueError(f"embedding_prefix must be a text; got {self.embedding_prefix!r}.")
        try:
            "".encode(self.encoding or "ascii")
        except LookupError:
            raise ValueError(f"There is no encoding named {self.encoding!r}.") from None
        if self.text_column is not None and (self.item_column is not None or self.count_column):
            raise ValueError("Give text_column= for texts or item_column= for items, not both.")
        if self.labels is not None and self.label_column is not None:
            raise ValueError("Give labels= or label_column=, not both.")
        if self.groups is not None and (self.group_column is not None or self.feature_types):
            raise ValueError("Give only one of groups=, group_column= and feature_types=.")

    def stated(self) -> dict[str, Any]:
        """The options that are set, by name."""
        return {name: value for name, value in vars(self).items() if value is not None}

    def lasting(self) -> dict[str, Any]:
        """The options that a model keeps as they were stated.

        That is all but the rows' data, and what lives on in its columns or its recipe's fields.
        """
        not_kept = {"labels", "vocab", "groups", "extra_stop_words", *VECTORS, *LIMITS}
        not_kept |= {*BATCHES, *vars(Recipe())}
        return {name: value for name, value in self.stated().items() if name not in not_kept}
