"""How an input was read. A model keeps this, and reads new input in the same way."""

from dataclasses import dataclass
from typing import Any, Literal, Self

# A table's column, or False where the user said that there is none.
Column = str | Literal[False] | None


@dataclass(frozen=True)
class Recipe:
    """The choices made in reading an input. In a field, None means that nothing was decided."""

    kind: str | None = None  # what the columns are: "columns", "words" or "items"
    text_column: Column = None
    row_column: Column = None
    item_column: Column = None
    count_column: Column = None
    label_column: Column = None
    group_column: Column = None
    batch_column: str | None = None  # the column of the metadata that holds the batches
    metadata_columns: tuple[str, ...] | None = None
    variable: str | None = None
    zero_based: bool | None = None
    merge_spellings: bool | None = None
    stop_words: tuple[str, ...] | None = None
    token_pattern: str | None = None
    lowercase: bool | None = None
    stemmer: str | None = None
    phrases: tuple[str, ...] | None = None
    word_rules: tuple[str, ...] | None = None  # those of `words.RULES` that are in force
    encoder: str | None = None  # the model that computed the embeddings
    encoder_rules: dict[str, Any] | None = None  # how it was run; see `EncoderRules`
    embedding_column: str | None = None  # or else, the table's column that held them
    vocabulary: tuple[str, ...] | None = None  # all of a matrix's columns, if limits dropped some
    fewest_rows: int | None = None  # how many rows a column had to be in, to pass the limits
    too_common: tuple[str, ...] | None = None  # the columns that max_df dropped
    left_out: tuple[int, ...] | None = None  # the tokens in no kept column, and all tokens
    is_closed: bool | None = None  # whether the user listed the only words or items to count
    suffix: str | None = None  # the extension of the file, if the user stated its format
    options: dict[str, Any] | None = None  # every other option that the user set

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> Self:
        """A recipe from what `tree` gave, in which saving may have turned tuples into lists."""
        fields: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value for name, value in tree.items()
        }
        return cls(**fields)

    def tree(self) -> dict[str, Any]:
        """The fields that were decided, by name."""
        return {name: value for name, value in vars(self).items() if value is not None}
