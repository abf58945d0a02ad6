"""What the words around a candidate say about it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from elmod_assets.recipe.language import MaskingWords

REACH = 60  # characters before a candidate that can announce it
_NUMBER_SIGN = r"(?:[\s.:#=-]*(?:nr|no|nummer|number|idnr))?[\s.:#=(\"'-]*"
_UNIT = re.compile(r"\s?(?:[€$£%°]|(?:euro?|chf|usd|dollar|franken|km|kg|mm|cm|kwh|[kmg]hz|bytes?)\b)", re.I)
_URL = re.compile(r"(?:://|www\.)\S*$")
_CODE_BEFORE = re.compile(r"[=(\[{,+*]|\b(?:return|yield|assert|if)\b")


def any_of(words: Iterable[str]) -> str:
    return "(?:" + ("|".join(map(re.escape, sorted(words, key=len, reverse=True))) or "(?!)") + ")"


@dataclass(frozen=True)
class Context:
    words: MaskingWords
    is_code: bool

    @cached_property
    def _other_number(self) -> re.Pattern[str]:
        return re.compile(rf"\b{any_of(self.words.other_numbers)}{_NUMBER_SIGN}$", re.IGNORECASE)

    @cached_property
    def _phone(self) -> re.Pattern[str]:
        word = rf"\b(?!PHONE NUMBER>){any_of(self.words.phone)}(?![^\W\d_])"
        return re.compile(rf"(?:{word}|[☎☏✆📞📱]|(?-i:\b[TF][.:]))(\D*)$", re.I)

    def phone_gap(self, line: str, start: int) -> str | None:
        """What stands between a word like "Telefon" and the candidate, if there is such a word."""
        before = line[max(0, start - REACH) : start]
        gap = None
        while found := self._phone.search(before):
            gap = before = found[1]
        return gap

    def announces_private(self, label: str) -> bool:
        """Whether a line or a cell ends in a word like "Telefon"."""
        gap = self.phone_gap(label, len(label))
        return gap is not None and not re.search(r"\w{3}", re.sub(r"(?i)nummer|number", "", gap))

    def is_other_number(self, line: str, start: int, end: int) -> bool:
        before = line[max(0, start - REACH) : start]
        return bool(self._other_number.search(before) or _UNIT.match(line, end))

    def in_url(self, line: str, start: int) -> bool:
        return bool(_URL.search(line[max(0, start - 4 * REACH) : start]))

    def in_expression(self, line: str, start: int) -> bool:
        """Whether a placeholder here would break a program: it is in code, but in no string or comment."""
        before = line[max(0, start - 8 * REACH) : start]
        if (
            not self.is_code
            or "#" in before
            or "//" in before
            or before.count('"') % 2
            or before.count("'") % 2
        ):
            return False
        return bool(_CODE_BEFORE.search(before)) or (not before.strip() and line.rstrip().endswith(","))
