"""Settings of a recipe's own signals: a number for each document, which may drop it."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, model_validator

from elmod_assets.recipe.fields import Call, Entries, Settings, anchor, without_nulls

# A signal's name is a column beside the built-in ones, and a reason beside theirs.
TAKEN_NAMES = frozenset(
    """
    doc_id crawl stage reason decisions cuts blocked opt_out url text metadata has_text before words_before
    kept duplicate_of fwe_de topic bucket date file offset truncated source_id
    repeated_share cut_share clutter_share words mean_word_length letter_word_share stop_word_share stop_words
    bullet_share ellipsis_share garbled_share dialect_share junk profanity_share
    repeated_lines too_much_cut cluttered too_few_words words_too_short words_too_long few_letter_words
    low_stop_word_share few_stop_words bullet_lines ellipsis_lines garbled dialect profanity
    blocklist takedown excluded blocked_later benchmark_item
    domain draw likeness failed_rules filter_words place row part part_row file_index file_row_number
    random excerpt parent_id
    """.split()
)
FASTTEXT_SUFFIXES = (".bin", ".ftz")
_WAYS = ("call", "words", "classifier", "column")  # to measure a signal


def _model(given: str, info: ValidationInfo) -> str:
    """Returns a file or folder as an absolute path, and a name on the hub as it is."""
    path = anchor(given, info)
    is_path = given.startswith((".", "/", "~")) or given.lower().endswith(FASTTEXT_SUFFIXES)
    return path if is_path or Path(path).exists() else given


class Signal(Settings):
    """It has one of `call`, `words`, `classifier` and `column`."""

    call: Call | None = None  # FILE.py:FUNCTION or MODULE:FUNCTION, from a frame to a number for each row
    words: Entries = []  # words and phrases, or files of them; the signal is their share of the words
    classifier: Annotated[str, AfterValidator(_model)] | None = (
        None  # a fastText file or a Transformers model
    )
    label: str | None = Field(None, coerce_numbers_to_str=True)  # the classifier's, whose probability counts
    column: str | None = None  # of the input's metadata; dots lead into objects and lists
    min: float | None = None  # a document with less is dropped
    max: float | None = None  # a document with more is dropped

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sum(bool(getattr(self, way)) for way in _WAYS) != 1:
            raise ValueError(f"it should have exactly one of {', '.join(_WAYS)}")
        if self.label and not self.classifier:
            raise ValueError("`label` needs a `classifier`")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("its min is above its max, which would drop every document")
        return self


def _check_names(signals: dict[str, Signal]) -> dict[str, Signal]:
    for name in signals:
        if not (name.isascii() and name.isidentifier() and name.islower()):
            raise ValueError(f"the name {name} should be of small letters, digits and underscores")
        if name in TAKEN_NAMES:
            raise ValueError(f"{name} is the name of a built-in signal or rule; choose another")
    return signals


Signals = Annotated[dict[str, Signal], BeforeValidator(without_nulls), AfterValidator(_check_names)]
