"""IBANs and card numbers. Presidio's recognizers confirm them."""

import re
from collections.abc import Iterator

from elmod_assets.curate.masking.checksums import is_confirmed
from elmod_assets.curate.masking.context import Context

IBAN_HINT = r"[A-Za-z]{2} ?\d\d[ .-]?(?:[A-Z]{4}[ .-]?)?(?:[\dA-Z][ .-]?){3}\d"
CARD_HINT = r"\d{4}[ -]?\d{4}[ -]?\d\d"
_IBAN = re.compile(r"(?:\b|(?<=IBAN))(?:[A-Z]{2}|de|at|ch|li) ?\d\d(?:[ .-]? ?[\dA-Z]){11,30}")
_MISTYPED_IBAN = re.compile(r"(?:DE(?: ?\d){20}|AT(?: ?\d){18}|CH(?: ?\d){19})(?!\d)")
_CARD = re.compile(
    r"(?<![\w.,/+-])(?<!\d )(?:(?:4\d|5[1-5]|2[2-7]|6[0257]|"
    r"35)\d\d(?P<gap>[ -]?)\d{4}(?P=gap)\d{4}(?P=gap)\d{4}(?P<more>(?P=gap)\d{3}(?!\w))?"
    r"|3[04678]\d\d(?P<wide>[ -]?)\d{6}(?P=wide)\d{4,5})(?!\w|[.,-]\d| \d{4})"
)


def _remainder(iban: str) -> int:
    """Returns an IBAN's checksum, which is 1 for a valid one."""
    return int("".join(str(int(c, 36)) for c in iban[4:] + iban[:4])) % 97


def find_ibans(line: str, context: Context) -> Iterator[tuple[int, int]]:
    at = 0
    while found := _IBAN.search(line, at):
        start, at = found.start(), found.start() + 2
        if context.in_expression(line, start):
            continue
        # Its shape is private even if a digit is wrong.
        if mistyped := _MISTYPED_IBAN.match(line, start):
            at = mistyped.end()
            yield start, at
            continue
        # The candidate may run on into the next word, such as BIC.
        characters = list(re.finditer(r"\w", found[0], re.ASCII))
        compact = "".join(character[0] for character in characters).upper()
        for length in range(len(compact), 14, -1):
            end = start + characters[length - 1].end()
            whole = not line[end : end + 1].isdigit() and _remainder(compact[:length]) == 1
            if whole and is_confirmed("IbanRecognizer", compact[:length]):
                at = end
                yield start, end
                break


def find_cards(line: str, context: Context) -> Iterator[tuple[int, int]]:
    for found in _CARD.finditer(line):
        start, end = found.span()
        years = re.fullmatch(r"(?:20\d\d[ -]?)+", found[0])
        if years or context.is_other_number(line, start, end) or context.in_url(line, start):
            continue
        # Three more digits belong to a long number, or else begin something new.
        ends = [end, found.start("more")] if found["more"] else [end]
        valid = [end for end in ends if is_confirmed("CreditCardRecognizer", line[start:end])]
        if valid and not context.in_expression(line, start):
            yield start, valid[0]
