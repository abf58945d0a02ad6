"""Masking what a URL gives away, as an unsubscribe link or a form sent by GET does."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate

import polars as pl

from elmod_assets.text.spans import Span, apply

_PHONE_NAMES = r"tel|telefon|telephone|phone|fon|fax|mobile?|handy|natel|msisdn|whatsapp|ruf"
_SECRET_NAMES = (
    r"pass(?:wor[dt]|wd|phrase)|kennwort|pwd?|pass|secret|(?:api|access|secret|private)[_-]?key"
    r"|(?:access|auth|refresh|api|id)[_-]?token|(?:j|php|asp)?sess(?:ion)?[_-]?id"
)
# The names of parameters whose value, if it has five digits, is a person's number.
_NUMBER_NAMES = {
    "tax_id": r"steuer[_-]?(?:id|ident\w*)?|tax[_-]?id",
    "ahv_number": r"ahv(?:n13)?",
    "pension_number": r"(?:renten|sozial)versicherungs|rentenn\w+|[rsv][vs][_-]?(?:nr|nummer)",
    "health_insurance_number": r"(?:kranken)?versicherten|kv[_-]?(?:nr|nummer)",
    "id_card": r"(?:personal)?ausweis|reisepass",
    "account_number": r"konto|kto",
    "credit_card": r"kreditkarten?|credit[_-]?card",
}
# A URL that does not match this has nothing to mask. Both Polars and `re` read it.
_HINT = re.compile(
    r"(?i)[@=]|at[)\]]|at%(?:25)*(?:29|5d)|%(?:25)*(?:40|3d)|tel[:/]|756\.\d{4}\.|[a-z]{2}\d\d(?:[+.-]|%\w\w|%25\w\w)*[a-z]{0,4}[\d%+.-]{9}"
)
_LOGIN = re.compile(r"://[^/?#]*@")
_CHARACTER = re.compile(r"%(?:25)*[0-9A-Fa-f]{2}|.", re.DOTALL)  # however often it was encoded
_NO_BREAK_SPACE = "\xc2\xa0"  # its two bytes

_AT = r"@|[(\[]at[)\]]"
# No address: `logo@2x.png` and `package@1.2.min.js`.
_EMAIL = re.compile(
    rf"[\w.+-]{{1,64}}(?:{_AT})"
    r"(?![\d.]+x\b|\d+\.\d)[^\W_][\w-]{0,62}(?:\.[\w-]{1,63}){0,8}\.[A-Za-z]{2,}"
)
_INNER_PASSWORD = re.compile(r"://[^/?#:@]{0,64}:([^/?#@]{1,128})@")  # of a URL in the query
_PARAMETER = re.compile(r"(?<=[?&;#])([\w.\[\]-]{1,64})=")
_SECRET_NAME = re.compile(
    rf"(?i)(?:^|[\W_]|user|new|old|admin|client|login|(?=passw|kennw))(?:{_SECRET_NAMES})"
    r"(?:[_-]?(?:\d|new|old|confirm\w*|repeat))?\]?$"
)
_PHONE_NAME = re.compile(rf"(?i)(?:^|[\W_]|(?=telefon|phone))(?:{_PHONE_NAMES})[_-]?(?:nr|no|num\w*|\d)?\]?$")
_OTHER_NAME = re.compile(r"(?i)(?:id|nr|sku|ean|isbn|art|artikel|item|code|date|datum)\]?$")
_NUMBER = re.compile(r"[(+]{0,2}\d(?:[ +()/.-]{0,3}\d){5,16}")
_NATIONAL_NUMBER = re.compile(r"\(?0\d{1,4}\D+(?:\D*\d){4,8}$|01[567]\d{8,9}$|004[139]")
_DATE = re.compile(r"\d\d[./-]\d\d[./-](?:19|20)\d\d")
_TEL = re.compile(rf"(?i)\btel(?::|/(?=\+))({_NUMBER.pattern})")
_NUMBER_NAME = re.compile(
    r"(?i)(?:^|[\W_])(?:"
    + "|".join(f"(?P<{entity}>{names})" for entity, names in _NUMBER_NAMES.items())
    + r")(?:[_-]?(?:nr|no|nummer|number))?\]?$"
)
_NAMED_NUMBER = re.compile(r"(?=(?:[A-Z +.-]*\d){5})[A-Z\d](?:[ +./-]?[A-Z\d]){4,18}(?=[&#;]|$)")
_CARD_NAME = re.compile(r"(?i)(?:^|[\W_])cc|card|karte")
_AHV = re.compile(r"(?<![\d.])756\.\d{4}\.\d{4}\.\d\d(?!\d)")
_IBAN = re.compile(r"(?i)(?<![a-z\d])[a-z]{2}\d\d(?:[ +.-]{0,2}[a-z\d]){11,30}")
_NO_SECRETS = {"", "0", "1", "true", "false", "yes", "no", "reset", "forgot"}
_REGIONS = ("DE", "AT", "CH")


def _is_phone(number: str) -> bool:
    """Returns whether a parameter's value is a phone number, where its name says nothing.

    Digits without a gap are taken for an id, unless they dial a mobile.
    """
    import phonenumbers

    is_national = _NATIONAL_NUMBER.match(number) and not _DATE.match(number)
    if not (number.startswith("+") or is_national):
        return False
    for region in _REGIONS:
        with suppress(phonenumbers.NumberParseException):
            dialled = number[0] + re.sub(r"\D", "", number[1:].replace("(0)", ""))
            if len(dialled) > 8 and phonenumbers.is_valid_number(phonenumbers.parse(dialled, region)):
                return True
    return False


def _entity_of(name: str, number: str) -> str | None:
    """Returns the kind of personal number that a parameter's name announces, if any."""
    from stdnum import luhn

    if named := _NUMBER_NAME.search(name):
        return named.lastgroup
    digits = re.sub(r"[ +.-]", "", number)
    is_card = _CARD_NAME.search(name) and len(digits) >= 13 and luhn.is_valid(digits)
    return "credit_card" if is_card else None


def _in_parameters(url: str, characters: list[str]) -> Iterator[Span]:
    """Finds secrets and numbers in the parameters. `characters` has each of `url`'s as it was encoded."""
    end = 0
    for parameter in _PARAMETER.finditer(url):
        name, start = parameter[1], parameter.end()
        if start > end and _SECRET_NAME.search(name):
            # An & that is encoded more often than the = belongs to the value.
            end, depth = start, len(characters[start - 1])
            # The path's parameters end at the query.
            ends = "&#?" if url[parameter.start() - 1] == ";" else "&#"
            while end < len(url) and (url[end] not in ends or len(characters[end]) > depth):
                end += 1
            if url[start:end].lower() not in _NO_SECRETS:
                yield start, end, "secret"
        elif (value := _NAMED_NUMBER.match(url, start)) and (entity := _entity_of(name, value[0])):
            yield start, value.end(), entity
        elif number := _NUMBER.match(url, start):
            is_whole = url[number.end() : number.end() + 1] in "&#;"
            if _PHONE_NAME.search(name) or (
                is_whole and not _OTHER_NAME.search(name) and _is_phone(number[0])
            ):
                yield start, number.end(), "phone"


def _ibans(url: str) -> Iterator[Span]:
    from stdnum import iban

    at = 0
    while found := _IBAN.search(url, at):
        at = found.start() + 1
        # The candidate may run on into the next word.
        for group in re.finditer(r"[^ +.-]+", found[0]):
            compact = re.sub(r"[ +.-]", "", found[0][: group.end()])
            if len(compact) >= 15 and iban.is_valid(compact, check_country=False):
                at = found.start() + group.end()
                yield found.start(), at, "iban"
                break


def _decoded(characters: list[str]) -> str:
    """Undoes percent-encoding with one character for each, so positions stay. A non-ASCII byte reads "x"."""
    text = "".join(chr(int(spelled[-2:], 16)) if len(spelled) > 1 else spelled for spelled in characters)
    return re.sub(r"[\x80-\xff]", "x", text.replace(_NO_BREAK_SPACE, "  "))


def private_spans(url: str) -> list[Span]:
    """Finds addresses, a person's numbers and secrets, however often they were encoded."""
    characters = _CHARACTER.findall(url)
    plain, starts = _decoded(characters), [0, *accumulate(map(len, characters))]
    passwords = [(*found.span(1), "secret") for found in _INNER_PASSWORD.finditer(plain)]
    emails = [(*found.span(), "email") for found in _EMAIL.finditer(plain)] if re.search(_AT, plain) else []
    spans = [
        *passwords,
        *(email for email in emails if not any(start <= email[0] < end for start, end, _ in passwords)),
        *((*found.span(1), "phone") for found in _TEL.finditer(plain)),
        *((*found.span(), "ahv_number") for found in _AHV.finditer(plain)),
        *_in_parameters(plain, characters),
        *_ibans(plain),
    ]
    return [(starts[start], starts[end], entity) for start, end, entity in spans]


def masked_url(url: str) -> str:
    """Returns the URL without a login, and with its private spans masked."""
    if not _HINT.search(url):
        return url
    if login := _LOGIN.match(url, max(0, url.find("://"))):
        url = url[: login.start()] + "://" + url[login.end() :]
    return apply(url, private_spans(url))


def masked_urls(urls: pl.Series) -> pl.Series:
    """Returns `masked_url` of each. Nulls stay, and masking twice changes nothing."""
    rows = urls.str.contains(_HINT.pattern).arg_true()
    return urls.clone().scatter(rows, [masked_url(url) for url in urls[rows]]) if len(rows) else urls


def masked_ids(ids: pl.Series) -> pl.Series:
    """Masks the ids that are URLs or e-mail addresses, as in some data sets. Others stay as they are."""
    return masked_urls(ids).zip_with(ids.str.contains("://|@"), ids)


def with_masked_urls(frame: pl.DataFrame) -> pl.DataFrame:
    """Masks those of the columns `url` and `source_id` that the frame has."""
    maskers = {"url": masked_urls, "source_id": masked_ids}
    return frame.with_columns(mask(frame[name]) for name, mask in maskers.items() if name in frame.columns)
