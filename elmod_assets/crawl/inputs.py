"""From the files, folders and globs that a user names to a list of files."""

import glob
import os
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple

from elmod_assets.crawl.locations import local_path, suffixes
from elmod_assets.errors import ElmodError
from elmod_assets.recipe.fields import BUNDLED
from elmod_assets.store.files import file_digest, fingerprint

Format = Literal["warc", "jsonl", "parquet", "arrow", "plain"]
Wanted = Callable[[str], object]  # by a file's name
_FORMATS: dict[str, Format] = {
    **dict.fromkeys((".warc", ".wet", ".arc"), "warc"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".txt", ".md"), "plain"),
    ".parquet": "parquet",
    ".arrow": "arrow",
}
_CODE = re.compile(r"\.(py|c|h|cc|cpp|hpp|cs|go|rs|java|kt|js|jsx|ts|tsx|rb|php|sh|sql|r|jl|lua|scala|swift)")
_NOT_DATA = re.compile(r"(readme|licen[cs]e)(\..*)?|(collinfo|state|dataset_infos?|dataset_dict)\.json")
_GOLDEN_RATIO = 0.6180339887498949


class InputFile(NamedTuple):
    name: str  # stays the same when the file moves, and is part of its documents' ids
    location: str
    stamp: str = ""  # changes when the file does
    size: int | None = None


@dataclass
class Listing:
    files: list[InputFile] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)  # found in a folder, but in no format that is read


def format_of(location: str, code: bool = False) -> Format | None:
    suffix = suffixes(location)[0]
    return _FORMATS.get(suffix) or ("plain" if code and _CODE.fullmatch(suffix) else None)


def stamp_of(location: str | None) -> str | None:
    """The content of a small local file, as a hash; None if it is elsewhere or gone."""
    path = local_path(location) if location else None
    return file_digest(path) if path and path.is_file() else None


def has_changed(location: str | None, stamp: str | None) -> bool:
    """A file that is gone has not: what was made from it still holds."""
    return stamp_of(location) not in (None, stamp)


def stamps_of(files: list[InputFile]) -> str:
    return fingerprint([(file.name, file.stamp) for file in files])


def listing_has_changed(inputs: list[str], files: Callable[[], list[InputFile]], stamps: str) -> bool:
    """Only local inputs are looked at. They may be deleted once their text is in the store."""
    if not inputs or not all(map(local_path, inputs)):
        return False
    try:
        return stamps_of(files()) != stamps
    except ElmodError:
        return False


def spread(files: list[InputFile], limit: int | None) -> list[InputFile]:
    """Files at even distances, such that a higher limit only adds to them."""
    ranked = sorted(range(len(files)), key=lambda position: position * _GOLDEN_RATIO % 1)
    return [files[position] for position in sorted(ranked[:limit])]


def _walk(folder: Path, standard_library: bool) -> list[Path]:
    found = []
    for parent, folders, names in os.walk(folder):
        unwanted = {"site-packages", "test", "tests", "idle_test", "encodings"} if standard_library else ()
        folders[:] = [name for name in folders if not name.startswith((".", "__")) and name not in unwanted]
        found += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(path for path in found if path.suffix == ".py" or not standard_library)


def _local(given: str, path: Path, wanted: Wanted, listing: Listing) -> None:
    matches = [path] if path.exists() else sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
    if not matches:
        raise ElmodError(f"{given} does not exist; check the path.")
    for match in matches:
        for file in _walk(match, given == f"{BUNDLED}stdlib") if match.is_dir() else [match]:
            if file != path and (_NOT_DATA.fullmatch(file.name.lower()) or not wanted(file.name)):
                listing.ignored.append(str(file))
            elif file.exists():
                name = file.name if file == match else file.relative_to(match).as_posix()
                status = file.stat()
                # Installing ELMOD again gives the bundled files a new date, but is no reason to rebuild.
                stamp = file_digest(file) if given.startswith(BUNDLED) else f"{status.st_mtime_ns}"
                listing.files.append(InputFile(name, str(file), f"{status.st_size}-{stamp}", status.st_size))
            else:
                raise ElmodError(f"{file} is a link to nothing; remove it or repair it.")


def _remote(url: str, wanted: Wanted, listing: Listing) -> None:
    if url.startswith(("http://", "https://")):
        listing.files.append(InputFile(url.partition("://")[2].partition("/")[2].partition("?")[0], url))
        return
    import fsspec

    try:
        filesystem, path = fsspec.url_to_fs(url)
        found = filesystem.glob(path, detail=True) if "*" in path else filesystem.find(path, detail=True)
    except Exception as error:  # each file system raises errors of its own
        cause = str(error).partition("\n")[0]
        raise ElmodError(f"{url} cannot be listed ({cause}); check the address and the network.") from None
    if not found:
        raise ElmodError(f"{url} does not exist; check the address.")
    for name, info in sorted(found.items()):
        location = filesystem.unstrip_protocol(name)
        if _NOT_DATA.fullmatch(PurePosixPath(name).name.lower()) or not wanted(name):
            listing.ignored.append(location)
        else:
            listing.files.append(InputFile(name, location, str(info["size"]), info["size"]))


def list_inputs(inputs: list[str], wanted: Wanted = format_of) -> Listing:
    listing = Listing()
    for given in inputs:
        if path := local_path(given):
            _local(given, path, wanted, listing)
        else:
            _remote(given, wanted, listing)
    files = list({file.location: file for file in listing.files}.values())
    if not files:
        raise ElmodError(f"{', '.join(inputs)} holds no file in a format that ELMOD reads; check the path.")
    uses = Counter(file.name for file in files)
    listing.files = sorted(
        file._replace(name=file.location) if uses[file.name] > 1 else file for file in files
    )
    return listing
