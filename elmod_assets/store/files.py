"""Fingerprints, and files that appear whole or not at all."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import xxhash
from pydantic_core import to_jsonable_python


def fingerprint(*parts: Any) -> str:
    """A hash of settings and other fingerprints, the same on every machine."""
    text = json.dumps(parts, sort_keys=True, default=to_jsonable_python)
    return xxhash.xxh3_128_hexdigest(text.encode())[:24]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()[:24]  # type: ignore[arg-type]


def publish(finished: Path, path: Path) -> None:
    """The flush comes first: after a power cut, a renamed file could otherwise be empty."""
    with finished.open("rb+") as file:
        os.fsync(file.fileno())
    finished.replace(path)


@contextmanager
def publishing(path: Path) -> Iterator[Path]:
    """Yields a temporary name, and gives the file its real one if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}.tmp{path.suffix}")
    try:
        yield temporary
        publish(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with publishing(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, default=to_jsonable_python))


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())
