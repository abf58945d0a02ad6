"""A file or folder outside the home that appears whole or not at all, and replaces nothing."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import BaseModel, ValidationError

from elmod_assets.errors import ElmodError
from elmod_assets.store.files import remove, write_json
from elmod_assets.store.home import Home


class Export(BaseModel):
    path: Path
    sources: list[str]


def exports_of(home: Home) -> list[Export]:
    """Returns the records of where text was exported to, which a takedown cannot reach."""
    found = []
    for path in sorted(home.path.glob("exports/*.json")):
        try:
            found.append(Export.model_validate_json(path.read_bytes()))
        except ValidationError:
            raise ElmodError(f"{path}, the record of an export, is damaged; repair or delete it.") from None
    return found


def record_export(home: Home, to: Path, sources: list[str]) -> None:
    write_json(home.path / "exports" / f"{time.time_ns()}.json", Export(path=to, sources=sources))


def check_free(to: Path) -> None:
    if to.is_file() or any(to.glob("*")):
        raise ElmodError(f"{to} exists already; remove it, or choose another path with --to.")


def unfinished_of(to: Path) -> Path:
    """Returns the folder that an export is written in first.

    A killed export leaves it behind. The next export to this path removes it, and so do `forget` and `gc`.
    """
    return to.with_name(f".{to.name}.unfinished")


@contextmanager
def filling(to: Path, as_file: bool = False) -> Iterator[Path]:
    """Yields a folder to write in, and moves it to `to` if no error is raised.

    With `as_file`, it moves only the file in the folder that has the name of `to`.
    """
    unfinished = unfinished_of(to)
    remove(unfinished)
    unfinished.mkdir(parents=True)
    try:
        yield unfinished
        (unfinished / to.name if as_file else unfinished).replace(to)
    finally:
        remove(unfinished)
