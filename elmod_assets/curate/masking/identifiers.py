"""Numbers that an office, an insurer or a bank gave to a person. A check digit or a word tells them."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import cycle

from stdnum.ch import ssn
from stdnum.de import idnr

from elmod_assets.curate.masking.checksums import is_confirmed
from elmod_assets.curate.masking.context import Context

_BEFORE, _AFTER = r"(?<![\w/=#+])(?<!\d[.,-])", r"(?![\w/%]|[.,:-]\d)"
_YEAR = r"(?:19|20)\d\d"
_WORD_DATE_OR_SUM = re.compile(
    rf"[A-Z]+|\d\d?\.\d\d?\.\d{{2,4}}|{_YEAR}-(?:\d\d-\d\d|{_YEAR})|\d{{1,3}}(?:[. ]?000)+"
)


@dataclass(frozen=True)
class Identifier:
    """One kind of number. Both Polars and `re` read its patterns."""

    entity: str
    announced: str  # its shape after a word such as "Steuer-ID"
    alone: str | None = None  # its shape without such a word, where `is_valid` must confirm it
    is_valid: Callable[[str], bool] = bool

    def find(self, line: str, context: Context) -> Iterator[tuple[int, int]]:
        for found in re.finditer(f"{_BEFORE}(?:{self.announced}){_AFTER}", line):
            number, (start, end) = found[0], found.span()
            if _WORD_DATE_OR_SUM.fullmatch(number) or context.has_unit(line, end):
                continue
            if context.announces(self.entity, line, start):
                if not context.in_expression(line, start):
                    yield start, end
            elif (
                self._may_stand_alone(number)
                and context.is_unnamed(line, start, end)
                and self.is_valid(number)
            ):
                yield start, end

    def _may_stand_alone(self, number: str) -> bool:
        return bool(self.alone and re.fullmatch(self.alone, number))


def _is_ahv_number(number: str) -> bool:
    """Checks a Swiss AHV number. With its dots the shape is enough; without, it could be a bar code."""
    return number.count(".") == 3 or ssn.is_valid(number)


def _is_pension_number(number: str) -> bool:
    return is_confirmed("DeSocialSecurityRecognizer", number.replace(" ", ""))


def _is_health_insurance_number(number: str) -> bool:
    return is_confirmed("DeHealthInsuranceRecognizer", number)


def _is_id_card(number: str) -> bool:
    """Checks ICAO's check digit, which follows the nine characters. Presidio takes the ninth for it."""
    total = sum(int(character, 36) * weight for character, weight in zip(number[:9], cycle((7, 3, 1))))
    return not number[1:].isdigit() and total % 10 == int(number[9])


_AHV = "756[. ]?[0-9]{4}[. ]?[0-9]{4}[. ]?[0-9]{2}"
_PENSION = "[0-9]{2} ?[0-9]{6} ?[A-Z] ?[0-9]{2} ?[0-9]"
_AUSTRIAN_PENSION = "[0-9]{4} ?[0-3][0-9] ?[01][0-9] ?[0-9]{2}"
_TAX_ID = "[0-9]{2}(?:[ /]?[0-9]{3}){3}"
_ID_CARD = "[LMNPRTVWXY][CFGHJKLMNPRTVWXYZ0-9]{8}[0-9]"
IDENTIFIERS = (
    Identifier("ahv_number", _AHV, _AHV, _is_ahv_number),
    Identifier("pension_number", f"{_PENSION}|{_AUSTRIAN_PENSION}", _PENSION, _is_pension_number),
    Identifier(
        "health_insurance_number",
        "[A-Z](?: ?[0-9]{3}){3}|[0-9]{9,10}",
        "[A-Z][0-9]{9}",
        _is_health_insurance_number,
    ),
    Identifier("id_card", "[A-Z][A-Z0-9]{7,9}|[0-9]{8,10}", _ID_CARD, _is_id_card),
    Identifier("tax_id", _TAX_ID + "|(?:[0-9]{3} ){3}[0-9]{2}", _TAX_ID, idnr.is_valid),
    Identifier("account_number", "[0-9](?:[ .-]?[0-9]){4,10}"),
)
