"""A signal from a user's function."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from elmod_assets.crawl.url_masking import masked_url
from elmod_assets.errors import ElmodError
from elmod_assets.own_code import Function


def named(documents: pl.DataFrame) -> str:
    """Returns how an error names these documents: by the first one's id and URL."""
    doc_id, url = documents.select("doc_id", "url").row(0)
    first = f"the document {doc_id}" + (f" ({masked_url(url)})" if url else "")
    return first if documents.height == 1 else f"{documents.height:,} documents, from {first} on"


def _numbers(result: Any) -> pl.Series | None:
    """Returns a function's result as floats, or None if it is no list of numbers."""
    if isinstance(result, pl.DataFrame) and result.width == 1:
        result = result.to_series()
    if result is None or isinstance(result, str | dict):
        return None
    try:
        values = result if isinstance(result, pl.Series) else pl.Series(list(result), strict=False)
    except TypeError, ValueError, pl.exceptions.PolarsError:
        return None
    is_number = values.dtype.is_numeric() or values.dtype in (pl.Boolean, pl.Null)
    return values.cast(pl.Float64) if is_number else None


@dataclass(frozen=True)
class Called:
    """A signal that a user's function measures."""

    function: Function
    columns = ("url", "text", "metadata")

    @property
    def identity(self) -> object:
        return "call", self.function.identity

    def _outcome(self, documents: pl.DataFrame) -> pl.Series | ElmodError:
        """Returns the function's values, or the error to show if it fails."""
        function, call = self.function, self.function.load()
        try:
            result = call(documents.clone())
            values = _numbers(documents.select(result) if isinstance(result, pl.Expr) else result)
        except (Exception, SystemExit, pl.exceptions.PanicException) as error:
            return function.failure(error, f"on {named(documents)}")
        if values is None:
            what = f"returned a {type(result).__name__} that is no list of numbers"
            return function.fault(f"{what} for {named(documents)}")
        if len(values) != documents.height:
            return function.fault(f"returned {len(values):,} numbers for {named(documents)}")
        return values

    def __call__(self, documents: pl.DataFrame) -> pl.Series:
        if isinstance(outcome := self._outcome(documents), pl.Series):
            return outcome
        raise self._narrowed(documents, outcome)

    def _narrowed(self, documents: pl.DataFrame, error: ElmodError) -> ElmodError:
        """Returns the error for as few documents as possible, by halving them while one half still fails."""
        middle = documents.height // 2
        for half in (documents[:middle], documents[middle:]) if middle else ():
            if isinstance(outcome := self._outcome(half), ElmodError):
                return self._narrowed(half, outcome)
        return error
