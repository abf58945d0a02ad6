"""What the recipe's own patterns and functions find."""

import operator
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

from elmod_assets.own_code import Function
from elmod_assets.recipe.curation import OwnMask
from elmod_assets.text.spans import PLACEHOLDER


def _bounds(found: Any) -> tuple[int, int]:
    """Returns the start and end of a pair, a match of `re`, or a result of Presidio."""
    if isinstance(found, re.Match):
        found = found.span()
    start, end = (found.start, found.end) if hasattr(found, "start") else found
    return operator.index(start), operator.index(end)


@dataclass(frozen=True)
class OwnFinder:
    entity: str  # in capitals, by which `spans` tells it from a cut
    how: re.Pattern[str] | Function

    @classmethod
    def of(cls, name: str, settings: OwnMask) -> Self:
        if settings.call:
            return cls(name.upper(), Function.read(settings.call, f"masking.own.{name}"))
        return cls(name.upper(), re.compile(settings.pattern or ""))

    @property
    def settings(self) -> object:
        return self.entity, self.how.identity if isinstance(self.how, Function) else self.how.pattern

    def find(self, text: str, document: str | None) -> Iterator[tuple[int, int]]:
        """Yields the spans to mask. None lies within a placeholder, so masking twice changes nothing."""
        if isinstance(self.how, Function):
            found = _called(self.how, text, f"on the document {document}" if document else "on a text")
        else:
            found = [match.span() for match in self.how.finditer(text)]
        placeholders = [match.span() for match in PLACEHOLDER.finditer(text)] if found else []
        for start, end in found:
            if start < end and not any(low <= start and end <= high for low, high in placeholders):
                yield start, end


def _called(function: Function, text: str, where: str) -> list[tuple[int, int]]:
    """Returns the spans that a user's function finds, once they are checked."""
    call = function.load()
    try:
        result = call(text)
        result = list(result) if isinstance(result, Iterator) else result
    except (Exception, SystemExit) as error:
        raise function.failure(error, where) from None
    try:
        spans = [_bounds(found) for found in result]
    except TypeError, ValueError, AttributeError:
        raise function.fault(f"returned no list of (start, end) {where}") from None
    for start, end in spans:
        if not 0 <= start <= end <= len(text):
            raise function.fault(f"returned ({start}, {end}) for {len(text):,} characters {where}")
    return spans
