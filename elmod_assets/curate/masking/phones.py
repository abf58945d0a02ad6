"""Phone numbers. Nearly any digits are a possible German number, so shape and context decide."""

import re
from collections.abc import Iterator

from elmod_assets.curate.masking.context import Context

HINT = r"\d(?:[ .()/\[\]|–‑−-]{0,4}\d){4}"
_DASH = "–‑−-"
_START = re.compile(rf"(?<![\w+#&=%€$*])(?<!\d[.,:/{_DASH}])(?<![^\W\d][/_{_DASH}])[(\[]?(?:\+ ?)?\d")
_GROUP = re.compile(rf"(?P<gap>[(\[]?\+? ?|[)\]]? {{0,2}}[/|{_DASH}]? {{0,2}}[(\[]?|\.)(?P<digits>\d+)")
_DAY_AND_MONTH = r"(?:0?[1-9]|[12]\d|3[01])(?P<mark>\. ?|[/-])(?:0?[1-9]|1[0-2])"
_DATE_OR_TIME = re.compile(
    rf"(?:{_DAY_AND_MONTH}(?:(?P=mark)(?:19|20)?\d\d(?![./-]?\d)|\.(?!\d))"
    r"|(?:0[1-9]|1[0-2]) ?[/.-] ?(?:19|20)\d\d(?![\d]| \d)"
    r"|(?:19|20)\d\d[/.-](?:0[1-9]|1[0-2])[/.-][0-3]\d(?!\d)"
    r"|[0-2]?\d(?::[0-5]\d|\.[0-5]\d(?![.\d]))"
    rf"|[0-2]?\d(?:[0-5]\d)?(?: ?[{_DASH}] ?[0-2]?\d(?:[0-5]\d)?)? ?(?:Uhr|h|[ap]m)\b)"
)
_POSTCODE = re.compile(r"\d{5} [A-ZÄÖÜ][a-zäöüß]{2}")
_NORTH_AMERICAN = re.compile(r"(?:1[ .-])?(?:\([2-9]\d\d\) ?|[2-9]\d\d[.-])[2-9]\d\d[.-]\d{4}")
_CONTINUES = re.compile(r"\w|[.,:]\d|[_-][^\W\d]{1,3}\d")
_NEXT_NUMBER = re.compile(r"0[1-9]\d\d? ?[ /)-] ?\d{2}|0[1-9]\d{6}")
_POSTCODE_BEFORE_NUMBER = re.compile(r"\d{4,5}(?= \(?[0+])")
_MIN_DIGITS, _FULL_DIGITS, _MAX_DIGITS = 5, 9, 17


def _end(line: str, start: int) -> int:
    """Returns where the number ends: before a time, a postcode, the next number or anything but digits."""
    end, digits = start, 0
    while group := _GROUP.match(line, end):
        gap, at = group["gap"], group.start("digits")
        if digits and "+" in gap:
            break
        if digits >= 7 and (" " in gap or "/" in gap or "(" in gap):
            next_number = digits >= _FULL_DIGITS and _NEXT_NUMBER.match(line[at : at + 12])
            other = _DATE_OR_TIME.match(line, at) or (digits >= _FULL_DIGITS and _POSTCODE.match(line, at))
            if "(" in gap or next_number or other or _CONTINUES.match(line, group.end()):
                break
        digits, end = digits + len(group["digits"]), group.end()
        if digits > _MAX_DIGITS:
            break
    return end


def _is_valid(number: str, regions: list[str]) -> bool:
    import phonenumbers

    for region in regions or ["ZZ"]:
        try:
            if phonenumbers.is_valid_number(phonenumbers.parse(number, region)):
                return True
        except phonenumbers.NumberParseException:
            continue
    return False


def _is_phone(line: str, start: int, end: int, context: Context) -> bool:
    text = line[start:end]
    groups = re.findall(r"\d+", text)
    digits = "".join(groups)
    if not _MIN_DIGITS <= len(digits) <= _MAX_DIGITS:
        return False
    if _DATE_OR_TIME.match(text.lstrip("([") + line[end : end + 5]):
        return False
    if _CONTINUES.match(line, end) and not re.match(r"[A-Z][a-z-]", line[end : end + 2]):
        return False
    if context.is_other_number(line, start, end) or context.in_expression(line, start):
        return False
    if context.in_url(line, start):
        return False
    gap = context.phone_gap(line, start)
    if gap is not None and _is_announced(text, groups, gap):
        return True
    return _has_phone_shape(text, groups, context)


def _is_announced(text: str, groups: list[str], gap: str) -> bool:
    """Returns whether a word like "Telefon" makes it a phone number. `gap` stands between the two."""
    digits = "".join(groups)
    follows_directly = not re.search(r"[^\W\d]{3}", re.sub(r"(?i)nummer|number|unter", "", gap))
    are_years = all(re.fullmatch(r"(?:19|20)\d\d", group) for group in groups)
    fewest = 5 if ":" in gap else 6
    if follows_directly and len(digits) >= fewest and not are_years:
        return True
    return len(digits) >= 8 and ("+" in text or digits[0] == "0")


def _has_phone_shape(text: str, groups: list[str], context: Context) -> bool:
    """Returns whether it is a whole, valid phone number by itself."""
    digits, is_grouped = "".join(groups), len(groups) > 1
    if len(digits) < (_FULL_DIGITS - 1 if is_grouped else _FULL_DIGITS):
        return False
    if _NORTH_AMERICAN.fullmatch(text):
        return _is_valid(text, ["US"])
    # Rows of a table, lottery numbers and decimal fractions.
    if sum(len(group) == 1 for group in groups) > 3 or re.match(r"\+?\d+\.\d+$|[(\[]?0\.", text):
        return False
    if "+" in text:
        is_sum_in_code = context.is_code and not is_grouped
        return not is_sum_in_code and _is_valid(text if "(0)" in text else f"+{digits}", [])
    is_row_of_pairs = all(len(group) == 2 for group in groups) and not re.search("[/)]", text)
    if context.is_code or digits[0] != "0" or is_row_of_pairs:
        return False
    return (is_grouped or len(digits) >= 10) and _is_valid(digits, context.words.phone_regions)


def find(line: str, context: Context) -> Iterator[tuple[int, int]]:
    at = 0
    while found := _START.search(line, at):
        start = found.start()
        end = max(_end(line, start), found.end())
        if end - start >= _MIN_DIGITS and _is_phone(line, start, end, context):
            if line[start] in "([" and not re.search(r"[)\]]", line[start:end]):
                start += 1  # the bracket belongs to the text around it
            yield start, end
        elif skipped := _DATE_OR_TIME.match(line, start) or _POSTCODE_BEFORE_NUMBER.match(
            line[start : start + 8]
        ):
            end = start + len(skipped[0])  # a number may follow a date or a postcode
        at = end
