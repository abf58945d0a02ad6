"""What the words around a candidate say about it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from elmod_assets.recipe.language import MaskingWords

REACH = 60  # characters before a candidate that can announce it
_NUMBER_SIGN = r"(?:[\s.:#=-]*(?:nr|no|nummer|number|idnr))?[\s.:#=(\"'-]*"
_UNIT = re.compile(r"\s?(?:[€$£%°]|(?:euro?|chf|usd|dollar|franken|km|kg|mm|cm|kwh|[kmg]hz|bytes?)\b)", re.I)
_PHONE_SIGN = r"[☎☏✆📞📱]|(?-i:\b[TF][.:])"
_URL = re.compile(r"(?:://|www\.)\S*$")
_ANY_NAME = re.compile(r"(?i)(?:nr|no|nummer|number|code|id|ref|#|\d)[\s.:#=(\"'-]*$")
# As in "Steuer-ID des Kindes lautet:".
_LINKING_WORDS = (
    r"(?:\W{1,3}(?:de[rs]|von|meine[rs]|bei(?: der|m)?|of) [^\W\d]+)?(?:\W{1,3}(?:ist|lautet|is|war|was))?"
)
_CODE_BEFORE = re.compile(r"[=(\[{,+*]|\b(?:return|yield|assert|if)\b")


def any_of(words: Iterable[str]) -> str:
    """Returns a pattern for any of the words, the longest first. Without words it matches nothing."""
    return "(?:" + ("|".join(map(re.escape, sorted(words, key=len, reverse=True))) or r"[^\s\S]") + ")"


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
        return re.compile(rf"(?:{word}|{_PHONE_SIGN})(\D*)$", re.I)

    @cached_property
    def _identifiers(self) -> dict[str, re.Pattern[str]]:
        return {
            entity: re.compile(rf"(?i)\b{self.names(entity)}{_NUMBER_SIGN}{_LINKING_WORDS}[\s.:=(\"']*$")
            for entity in self.words.identifiers
        }

    @cached_property
    def _any_private_word(self) -> re.Pattern[str]:
        words = "|".join([any_of(self.words.phone), *map(self.names, self.words.identifiers)])
        return re.compile(rf"\b(?:{words})|{_PHONE_SIGN}", re.I)

    def names(self, entity: str) -> str:
        """Returns a pattern for the words that announce the entity, with or without their hyphens."""
        words = any_of(self.words.identifiers.get(entity, ()))
        return words.replace("\\-", "[ .-]{0,2}").replace("\\ ", " ")

    def announces(self, entity: str, line: str, start: int) -> bool:
        """Returns whether a word such as "Steuer-ID" names the candidate at `start` as this entity."""
        pattern = self._identifiers.get(entity)
        found = pattern and pattern.search(line, max(0, start - REACH), start)
        # The word can be the end of another one, as in "USt-IdNr."
        return bool(found and not self._other_number.search(line[max(0, start - REACH) : found.start()]))

    def is_unnamed(self, line: str, start: int, end: int) -> bool:
        """Whether nothing around the candidate says that it is a number of another kind, or part of one."""
        return not (
            self.is_code
            or _ANY_NAME.search(line, max(0, start - REACH), start)
            or re.match(r" \d", line[end : end + 2])
            or self.is_other_number(line, start, end)
            or self.phone_gap(line, start) is not None
            or self.in_url(line, start)
        )

    def has_unit(self, line: str, end: int) -> bool:
        return bool(_UNIT.match(line, end))

    def phone_gap(self, line: str, start: int) -> str | None:
        """Returns what stands between a word like "Telefon" and the candidate, if there is such a word."""
        before = line[max(0, start - REACH) : start]
        gap = None
        while found := self._phone.search(before):
            gap = before = found[1]
        return gap

    def announces_private(self, label: str) -> bool:
        """Whether a line or a cell ends in a word like "Telefon" or "Steuer-ID"."""
        if not self._any_private_word.search(label):
            return False
        if any(self.announces(entity, label, len(label)) for entity in self._identifiers):
            return True
        gap = self.phone_gap(label, len(label))
        return gap is not None and not re.search(r"\w{3}", re.sub(r"(?i)nummer|number", "", gap))

    def is_other_number(self, line: str, start: int, end: int) -> bool:
        """Returns whether a word such as "ISBN" comes before the candidate, or a unit after it."""
        before = line[max(0, start - REACH) : start]
        return bool(self._other_number.search(before) or self.has_unit(line, end))

    def in_url(self, line: str, start: int) -> bool:
        return bool(_URL.search(line[max(0, start - 4 * REACH) : start]))

    def in_expression(self, line: str, start: int) -> bool:
        """Whether a placeholder here would break a program: it is in code, but in no string or comment."""
        before = line[max(0, start - 8 * REACH) : start]
        in_comment = "#" in before or "//" in before
        in_string = before.count('"') % 2 == 1 or before.count("'") % 2 == 1
        if not self.is_code or in_comment or in_string:
            return False
        return bool(_CODE_BEFORE.search(before)) or (not before.strip() and line.rstrip().endswith(","))
