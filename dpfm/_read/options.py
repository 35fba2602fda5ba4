"""The options of `read`. The command line makes a flag of each, and shows its help."""

from collections.abc import Collection
from dataclasses import dataclass, field, fields
from typing import Any, Self

from dpfm._utils.checks import one_of, real_number, whole_number

TEXT_RULES = ("stop_words", "token_pattern", "lowercase")
LAYOUT = ("text_column", "row_column", "item_column", "count_column", "label_column")
COMMON = ("keep_text", "format", "vocab", "labels", "min_df", "max_df", "max_features")
CELLS = (*LAYOUT, *TEXT_RULES, "metadata_columns", "merge_spellings", "thousands", "transpose")


def _option(kind: str, text: str) -> Any:
    return field(default=None, metadata={"kind": kind, "help": text})


@dataclass(frozen=True)
class Options:
    """None always means "work it out"."""

    format: str | None = _option("name", "the input's format, if it is not recognised")
    text_column: Any = _option("column", "the column of texts")
    row_column: Any = _option("column or none", "the column that names each row")
    item_column: Any = _option("column", "a long table's column of items")
    count_column: Any = _option("column or none", "a long table's counts; else each line is one")
    label_column: Any = _option("column", "the column of labels, or a .mat file's variable")
    metadata_columns: Any = _option("columns", "columns to keep beside the counts, uncounted")
    vocab: Any = _option("file", "the columns' names, one a line")
    labels: Any = _option("file", "the rows' labels, one a line")
    variable: str | None = _option("name", "a .mat file's matrix, or a .h5ad file's layer or raw")
    sheet: str | None = _option("name", "a workbook's sheet")
    transpose: bool | None = _option("switch", "whether the file has features in its rows")
    zero_based: bool | None = _option("switch", "whether svmlight's indices start at 0")
    separator: str | None = _option("character", "what separates a table's fields")
    header: bool | None = _option("switch", "whether a table's first line names its columns")
    quoting: bool | None = _option("switch", "whether quotation marks enclose fields")
    thousands: str | None = _option("character", "the mark between thousands: a comma or a point")
    encoding: str | None = _option("name", "the text's encoding, such as cp1251")
    merge_spellings: bool | None = _option("switch", "merge items that differ in case or spaces")
    stop_words: Any = _option("file", "words to leave out: english, none or a file")
    token_pattern: str | None = _option("pattern", "a regular expression that matches a word")
    lowercase: bool | None = _option("switch", "whether to put texts in lower case")
    keep_text: bool | None = _option("python switch", "keep each text's start in the metadata")
    min_df: Any = _option("number", "the fewest rows, or share of rows, that a column is in")
    max_df: Any = _option("number", "the most rows, or share of rows, that a column is in")
    max_features: int | None = _option("number", "keep this many columns, the most widespread")

    @classmethod
    def checked(cls, given: dict[str, Any]) -> Self:
        kinds = {option.name: option.metadata["kind"] for option in fields(cls)}
        for name, value in given.items():
            if name not in kinds:
                raise TypeError(f"There is no option {name!r}; there are {', '.join(kinds)}.")
            if value is not None and kinds[name].endswith("switch"):
                one_of(name, value, True, False)
        options = cls(**given)
        options._check_values()
        return options

    def _check_values(self) -> None:
        for name in ("min_df", "max_df"):
            if isinstance(value := getattr(self, name), float):
                real_number(f"{name}, as a share,", value, 0, 1)
            elif value is not None:
                whole_number(name, value, 0)
        if self.max_features is not None:
            whole_number("max_features", self.max_features, 1)
        if self.thousands is not None:
            one_of("thousands", self.thousands, ",", ".")
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise ValueError(f"separator must be one character; got {self.separator!r}.")
        if self.text_column is not None and (self.item_column is not None or self.count_column):
            raise ValueError(
                "text_column= reads texts, and item_column= a long table; give only one of them."
            )
        if self.labels is not None and self.label_column is not None:
            raise ValueError("Give labels= or label_column=, not both.")

    def require_only(self, usable: Collection[str], what: str) -> None:
        """An option that would have no effect shows that the input is not what the user thinks."""
        for option in fields(self):
            if getattr(self, option.name) is not None and option.name not in (*COMMON, *usable):
                raise ValueError(f"{option.name}= does not apply to {what}.")
