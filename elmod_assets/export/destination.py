"""A folder outside the home that appears whole or not at all, and replaces nothing."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from elmod_assets.errors import ElmodError


def check_free(to: Path) -> None:
    if to.is_file() or any(to.glob("*")):
        raise ElmodError(f"{to} exists already; remove it, or choose another path with --to.")


@contextmanager
def filling(to: Path) -> Iterator[Path]:
    unfinished = to.with_name(f".{to.name}.unfinished")
    shutil.rmtree(unfinished, ignore_errors=True)
    unfinished.mkdir(parents=True)
    yield unfinished
    unfinished.replace(to)
