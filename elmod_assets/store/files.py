"""Fingerprints, and files that appear whole or not at all, on a disk or in a bucket.

A path in a bucket is fsspec's `UPath`, which has the methods of `Path` and is typed as one.
"""

import hashlib
import json
import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, BinaryIO, cast

import xxhash
from platformdirs import user_cache_path
from pydantic_core import to_jsonable_python

from elmod_assets.errors import ElmodError

_REQUESTS_AT_ONCE = 32
# A bucket's address -> the folder for copies of its files. Only a worker on another machine has no entry.
CACHES: dict[str, Path] = {}


def fingerprint(*parts: Any) -> str:
    """A hash of settings and other fingerprints, the same on every machine."""
    text = json.dumps(parts, sort_keys=True, default=to_jsonable_python)
    return xxhash.xxh3_128_hexdigest(text.encode())[:24]


def stream_digest(file: Any) -> str:
    return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()[:24]  # type: ignore[arg-type]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return stream_digest(file)


def content_name(path: Path) -> str:
    """The name under which a file, or a folder of files, is stored."""
    if path.is_dir():
        return fingerprint([(name, file_digest(path / name)) for name in entries(path)])
    return file_digest(path) + path.suffix


def is_remote(path: Path) -> bool:
    return not isinstance(path, Path)


def _split(path: Any) -> tuple[Any, str]:
    return path.fs, path.path.rstrip("/")


def _copy_of(path: Path) -> Path:
    address = str(path)
    for bucket, folder in CACHES.items():
        if address.startswith(f"{bucket}/"):
            return folder / address.removeprefix(f"{bucket}/")
    return user_cache_path("elmod") / "buckets" / _split(path)[1]


def _temporary(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{uuid.uuid4().hex}.tmp{path.suffix}")


def local(path: Path) -> Path:
    """Returns the file or folder itself, or a copy on this machine that is fetched once."""
    if not is_remote(path):
        return path
    if not (copy := _copy_of(path)).exists():
        (bucket, key), temporary = _split(path), _temporary(copy)
        try:
            if path.suffix:
                bucket.get_file(key, str(temporary))
            else:
                bucket.get(key, str(temporary), recursive=True)
            if not copy.exists():  # another process may have been quicker
                temporary.replace(copy)
        finally:
            remove(temporary)
    return copy


def opened(path: Path) -> IO[bytes]:
    """Opens a file for reading parts of it. From a bucket, nothing is fetched ahead."""
    return _split(path)[0].open(_split(path)[1], cache_type="none") if is_remote(path) else path.open("rb")


def read_range(path: Path, start: int, end: int) -> bytes:
    if is_remote(path):
        return _split(path)[0].cat_file(_split(path)[1], start=start, end=end)
    with path.open("rb") as file:
        file.seek(start)
        return file.read(end - start)


def entries(folder: Path) -> dict[str, bool]:
    """Returns the names in a folder, sorted, each with whether it is a folder. A missing folder has none."""
    with suppress(FileNotFoundError):
        if not is_remote(folder):
            return dict(sorted((entry.name, entry.is_dir()) for entry in os.scandir(folder)))
        listed = _split(folder)[0].ls(_split(folder)[1], detail=True)
        return dict(sorted((Path(entry["name"]).name, entry["type"] == "directory") for entry in listed))
    return {}


def subfolders(folder: Path) -> list[str]:
    return [name for name, is_folder in entries(folder).items() if is_folder]


def size_of(path: Path) -> int:
    if is_remote(path):
        return _split(path)[0].du(_split(path)[1])
    return sum(f.stat().st_size for f in (path.rglob("*") if path.is_dir() else [path]) if f.is_file())


def remove(path: Path) -> None:
    """Deletes a file or a folder, if it is there."""
    with suppress(FileNotFoundError):
        if is_remote(path):
            remove(_copy_of(path))
            _split(path)[0].rm(_split(path)[1], recursive=True)
        else:
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def each[T, R](function: Callable[[T], R], items: Sequence[T], near: Path) -> list[R]:
    """Calls the function for each item, side by side if the path `near` is in a bucket."""
    if not is_remote(near) or len(items) < 2:
        return [function(item) for item in items]
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
        return list(threads.map(function, items))


def publish(finished: Path, path: Path, flush: bool = True) -> None:
    """Moves a local file, or a folder of files, to its place.

    In a bucket, an upload appears whole by itself. On a disk the flush comes first, since after a power cut
    a renamed file could otherwise be empty.
    """
    files = sorted(finished.iterdir()) if finished.is_dir() else [finished]
    if is_remote(path):
        remove(_copy_of(path))
        for file in files:
            _split(path)[0].put_file(str(file), _split(path if file == finished else path / file.name)[1])
        return
    for file in files if flush else ():
        with file.open("rb+") as stream:
            os.fsync(stream.fileno())
    path.parent.mkdir(parents=True, exist_ok=True)
    finished.replace(path)


def keep_copy(finished: Path, path: Path) -> None:
    """Spares `local` fetching what has just been uploaded."""
    if is_remote(path):
        publish(finished, _copy_of(path))


@contextmanager
def publishing(path: Path, flush: bool = True) -> Iterator[BinaryIO]:
    """Yields a file to write to, and publishes it if the block ends well."""
    if is_remote(path):
        with tempfile.TemporaryFile() as file:  # it has no name, so a killed worker leaves no text behind
            yield cast(BinaryIO, file)
            file.seek(0)
            remove(_copy_of(path))
            _split(path)[0].put_file(f"/dev/fd/{file.fileno()}", _split(path)[1])
        return
    temporary = _temporary(path)
    try:
        with temporary.open("w+b") as file:
            yield file
        publish(temporary, path, flush)
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with publishing(path) as file:
        file.write(text.encode())


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, default=to_jsonable_python))


class CutOff(ElmodError):
    """A JSON file of ours that cannot be read."""


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError:
        raise CutOff(f"{path} is cut off or damaged; restore it from a backup, or delete it.") from None
