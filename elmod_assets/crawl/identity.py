"""A document's id: a key for its file, then a number drawn from its content.

So an id stays when rows are added, removed or moved, and never names another text.
"""

import re
from collections import Counter

import xxhash

from elmod_assets.store.files import fingerprint

KEY_LENGTH, _DIGITS = 16, 15
DOC_ID = re.compile(r"([0-9a-f]{16}-\d+)(-[a-z])?")  # a derived document has a letter after its parent's id
_STEP = 618_033_988_749_893  # from a number to that of its next occurrence


def file_key(source: str, name: str, stretch: int = 0) -> str:
    """Returns the first half of the ids of a file's documents. A file's first stretch has the file's key."""
    parts = (source, name, stretch) if stretch else (source, name)
    return fingerprint(*parts)[:KEY_LENGTH]


def key_of(doc_id: str) -> str:
    return doc_id[:KEY_LENGTH]


def root_of(doc_id: str) -> str:
    """The id of the document that this one was derived from, or its own."""
    return doc_id[:-2] if doc_id[-1].isalpha() else doc_id


def is_positional(doc_id: str) -> bool:
    """Returns whether the id is of format 1, which numbered documents by their place in a file.

    Another text may have had such an id.
    """
    return len(doc_id.split("-")[1]) < _DIGITS


class Namer:
    """Gives the documents of one file, or one stretch of it, their ids."""

    def __init__(self, key: str) -> None:
        self._key, self._seen = key, Counter[int]()

    def id_of(self, origin: str, content: bytes) -> str:
        seed = xxhash.xxh3_64_intdigest(origin.encode("utf-8", "replace"))
        number = xxhash.xxh3_64_intdigest(content, seed) % 10**_DIGITS
        earlier = self._seen[number]  # identical documents before this one
        self._seen[number] += 1
        return f"{self._key}-{(number + earlier * _STEP) % 10**_DIGITS:0{_DIGITS}}"
