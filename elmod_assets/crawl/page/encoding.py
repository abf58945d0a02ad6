"""From a page's bytes to UTF-8."""

import codecs
import re
from collections.abc import Callable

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


def guess_encoding(page: bytes) -> str:
    return detect_encoding(page, max_len=0)


def _encoding(page: bytes, charset: str | None, guess: Callable[[bytes], str]) -> str:
    """Returns the encoding of a page that is not valid UTF-8.

    Declarations are wrong more often than the detector is, so they count only where it cannot tell.
    """
    text = page.decode("utf-8", "ignore")
    invalid_bytes = len(page) - len(text.encode())
    beyond_ascii = len(text) - len(text.encode("ascii", "ignore"))
    if invalid_bytes < _MOST_DAMAGE * beyond_ascii:
        return "utf-8"
    # It differs from Windows-1252 in the euro sign and seven rare letters.
    if "iso8859-15" in _declared(page, charset) and not _WINDOWS_PUNCTUATION.search(page):
        return "iso8859-15"
    return guess(page)


def to_utf8(page: bytes, charset: str | None, guess: Callable[[bytes], str] = guess_encoding) -> bytes:
    """Returns the page as UTF-8 without a byte-order mark. `charset` is what the server declared."""
    # The detector can tell UTF-16 only by a byte-order mark.
    if charset in ("utf-16", "utf-16le", "utf-16be") and b"\0" in page[:16]:
        return page.decode(charset, "replace").encode().removeprefix(codecs.BOM_UTF8)
    try:
        page.decode()
    except UnicodeDecodeError:
        page = page.decode(_encoding(page, charset, guess), "replace").encode()
    else:
        if page.isascii() and b"\x1b" in page:  # ISO 2022 switches alphabets by such escapes
            page = page.decode(guess(page), "replace").encode()
    return page.removeprefix(codecs.BOM_UTF8)
