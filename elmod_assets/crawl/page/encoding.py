"""From a page's bytes to UTF-8."""

import codecs
import re

from resiliparse.parse.encoding import detect_encoding

_DECLARATION = re.compile(rb"""<meta[^<>]{0,200}?charset\s{0,9}=["'\s]{0,9}([\w-]{1,30})""", re.IGNORECASE)
_HEAD_BYTES = 8192
_WINDOWS_PUNCTUATION = re.compile(rb"[\x80-\x9f]")  # control codes in every ISO 8859 encoding
_MOST_DAMAGE = 0.1  # invalid bytes for each valid character beyond ASCII, in a page that is still UTF-8


def _declared(page: bytes, charset: str | None) -> set[str]:
    """Returns Python's names for the encodings that the server and the page declare."""
    found = _DECLARATION.search(page[:_HEAD_BYTES])
    names = set()
    for label in (charset or "", found[1].decode() if found else ""):
        try:
            names.add(codecs.lookup(label).name)
        except LookupError, ValueError:
            continue
    return names


def _encoding(page: bytes, charset: str | None) -> str:
    """Declarations are wrong more often than the detector is, so they count only where it cannot tell."""
    text = page.decode("utf-8", "ignore")
    invalid = len(page) - len(text.encode())
    if invalid < _MOST_DAMAGE * (len(text) - len(text.encode("ascii", "ignore"))):
        return "utf-8"
    # It differs from Windows-1252 in the euro sign and seven rare letters.
    if "iso8859-15" in _declared(page, charset) and not _WINDOWS_PUNCTUATION.search(page):
        return "iso8859-15"
    return detect_encoding(page, max_len=0)


def to_utf8(page: bytes, charset: str | None) -> bytes:
    """`charset` is what the server declared."""
    # The detector can tell UTF-16 only by a byte-order mark.
    if charset in ("utf-16", "utf-16le", "utf-16be") and b"\0" in page[:16]:
        return page.decode(charset, "replace").encode().removeprefix(codecs.BOM_UTF8)
    try:
        page.decode()
    except UnicodeDecodeError:
        page = page.decode(_encoding(page, charset), "replace").encode()
    else:
        if page.isascii() and b"\x1b" in page:  # ISO 2022 switches alphabets by such escapes
            page = page.decode(detect_encoding(page, max_len=0), "replace").encode()
    return page.removeprefix(codecs.BOM_UTF8)
