"""From the files, folders and globs that a user names to a list of files."""

import glob
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Any, Literal, NamedTuple

from elmod_assets.crawl.locations import HUB, local_path, suffixes
from elmod_assets.crawl.stretches import Stretch
from elmod_assets.errors import BadFile, ElmodError
from elmod_assets.recipe.fields import BUNDLED
from elmod_assets.store.files import file_digest, fingerprint
from elmod_assets.store.home import belongs_to_a_home

Format = Literal["warc", "wacz", "html", "jsonl", "parquet", "arrow", "plain"]
Wanted = Callable[[str], object]  # says by a file's name whether to read it
_FORMATS: dict[str, Format] = {
    **dict.fromkeys((".warc", ".wet", ".arc"), "warc"),
    **dict.fromkeys((".jsonl", ".ndjson", ".jsonlines", ".json"), "jsonl"),
    **dict.fromkeys((".txt", ".md"), "plain"),
    **dict.fromkeys((".html", ".htm", ".xhtml"), "html"),
    ".wacz": "wacz",
    **dict.fromkeys((".parquet", ".parq", ".pq"), "parquet"),
    **dict.fromkeys((".arrow", ".arrows", ".feather", ".ipc"), "arrow"),
}
_CODE = re.compile(r"\.(py|c|h|cc|cpp|hpp|cs|go|rs|java|kt|js|jsx|ts|tsx|rb|php|sh|sql|r|jl|lua|scala|swift)")
_NOT_DATA = re.compile(
    r"(readme|licen[cs]e)(\..*)?|robots\.txt|(collinfo|state|dataset_infos?|dataset_dict)\.json"
)
_GOLDEN_RATIO = 0.6180339887498949


class InputFile(NamedTuple):
    name: str  # stays the same when the file moves, and is part of its documents' ids
    location: str
    stamp: str = ""  # changes when the content does
    size: int | None = None
    status: str = ""  # of a local file: changes when it is written to, or even touched
    digest: str = ""  # of a local file's content, once that has been read
    stretches: tuple[Stretch, ...] = ()

    @classmethod
    def from_row(cls, row: Sequence[Any]) -> InputFile:
        file = cls(*row)
        return file._replace(stretches=tuple(Stretch(*stretch) for stretch in file.stretches))


@dataclass
class Listing:
    files: list[InputFile] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)  # found in a folder, but in no format that is read
    gone: set[str] = field(default_factory=set)  # locations among the files that no longer exist


def format_of(location: str, code: bool = False) -> Format | None:
    """Returns the format that the name tells, or None. With `code`, source files are plain text."""
    suffix = suffixes(location)[0]
    if code and _FORMATS.get(suffix) == "html":  # such as a repository's generated manual
        return None
    return _FORMATS.get(suffix) or ("plain" if code and _CODE.fullmatch(suffix) else None)


def is_input(location: str, code: bool = False) -> bool:
    """Returns whether the file is read if it lies in a folder. One like RC_2023-01.zst may be JSONL."""
    suffix, codec = suffixes(location)
    return bool(format_of(location, code) or (codec and not suffix))


def stamp_of(location: str | None) -> str | None:
    """Returns a hash of a small local file's content, or None if the file is remote or gone."""
    path = local_path(location) if location else None
    return file_digest(path) if path and path.is_file() else None


def has_changed(location: str | None, stamp: str | None) -> bool:
    """Returns whether the file's content differs from its stamp. A file that is gone has not changed."""
    return stamp_of(location) not in (None, stamp)


def stamps_of(files: list[InputFile]) -> str:
    return fingerprint([(file.name, file.stamp) for file in files])


def statuses_of(inputs: Iterable[str], wanted: Wanted) -> dict[str, str]:
    """For each local input that has files, a hash that changes when one of them does."""
    statuses = {}
    for given in inputs:
        if path := local_path(given):
            listing = Listing()
            _add_local(given, path, wanted, listing)
            if listing.files:
                statuses[given] = fingerprint([(file.name, file.status) for file in listing.files])
    return statuses


def inputs_have_changed(inputs: Iterable[str], wanted: Wanted, statuses: dict[str, str]) -> bool:
    """Returns whether a local input has changed. One may be deleted once its text is in the store."""
    try:
        return not statuses_of(inputs, wanted).items() <= statuses.items()
    except ElmodError:  # building says what is wrong
        return True


def spread(files: list[InputFile], limit: int | None) -> list[InputFile]:
    """Picks `limit` files at even distances, such that a higher limit only adds to them."""
    ranked = sorted(range(len(files)), key=lambda position: position * _GOLDEN_RATIO % 1)
    return [files[position] for position in sorted(ranked[:limit])]


def _walk(folder: Path, standard_library: bool) -> list[Path]:
    """Returns the files below the folder, without hidden ones and those of an ELMOD home."""
    found = []
    for parent, folders, names in os.walk(folder):
        # A browser saves a page's images, scripts and frames in a folder that is named after it.
        pages = (Path(name).stem for name in names if format_of(name) == "html")
        unwanted = {stem + ending for stem in pages for ending in ("_files", "-Dateien")}
        if standard_library:
            unwanted |= {"site-packages", "test", "tests", "idle_test", "encodings"}
        folders[:] = [name for name in folders if not name.startswith((".", "__")) and name not in unwanted]
        if "elmod.json" in names:
            folders[:] = [name for name in folders if not belongs_to_a_home(Path(parent, name))]
            names = [name for name in names if not belongs_to_a_home(Path(parent, name))]
        found += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(path for path in found if path.suffix == ".py" or not standard_library)


def _add_local(given: str, path: Path, wanted: Wanted, listing: Listing) -> None:
    """Adds the file, the files in the folder, or those that the glob matches."""
    matches = [path]
    if not path.exists():
        globbed = map(Path, glob.iglob(str(path), recursive=True))  # noqa: PTH207
        matches = sorted(match for match in globbed if not belongs_to_a_home(match))
    for match in matches:
        files = _walk(match, standard_library=given == f"{BUNDLED}stdlib") if match.is_dir() else [match]
        for file in files:
            if file != path and (_NOT_DATA.fullmatch(file.name.lower()) or not wanted(file.name)):
                listing.ignored.append(str(file))
            elif file.exists():
                name = file.name if file == match else file.relative_to(match).as_posix()
                found = file.stat()
                stamp = f"{found.st_size}-{found.st_mtime_ns}"
                status = f"{stamp}-{found.st_ctime_ns}"  # a program can set the first time back, but not this
                if given.startswith(BUNDLED):  # installing ELMOD again gives these a new date
                    stamp = status = f"{found.st_size}-{file_digest(file)}"
                listing.files.append(InputFile(name, str(file), stamp, found.st_size, status))
            else:
                raise ElmodError(f"{file} is a link to nothing; remove it or repair it.")


def _find_remote(url: str) -> list[InputFile]:
    """Returns the files at or below the URL, or those that it matches as a glob."""
    import fsspec

    filesystem, path = fsspec.url_to_fs(url)
    found = {} if "*" in path else filesystem.find(path, detail=True)
    if not found and glob.has_magic(path):
        found = filesystem.glob(path, detail=True)
    return [
        InputFile(name, filesystem.unstrip_protocol(name), str(info["size"]), info["size"])
        for name, info in sorted(found.items())
    ]


def _remote_files(url: str) -> list[InputFile]:
    fix = "check the address and the network"
    if url.startswith(HUB):
        from elmod_assets.crawl.hub_files import ask_hub

        try:
            return ask_hub(lambda: _find_remote(url), url)
        except BadFile as error:
            raise ElmodError(f"{url} {error}; {fix}.") from None
    try:
        return _find_remote(url)
    except Exception as error:  # each file system raises errors of its own
        cause = str(error).partition("\n")[0]
        raise ElmodError(f"{url} cannot be listed ({cause}); {fix}.") from None


def _add_remote(url: str, wanted: Wanted, listing: Listing) -> None:
    if url.startswith(("http://", "https://")):
        path_on_server = url.partition("://")[2].partition("/")[2].partition("?")[0]
        listing.files.append(InputFile(path_on_server, url))
        return
    if not (files := _remote_files(url)):
        raise ElmodError(f"{url} does not exist; check the address.")
    for file in files:
        if _NOT_DATA.fullmatch(PurePosixPath(file.name).name.lower()) or not wanted(file.name):
            listing.ignored.append(file.location)
        else:
            listing.files.append(file)


def comes_from(location: str, given: str) -> bool:
    """Whether the file is that input, lies in it, or matches it."""
    named = str(local_path(given) or given).rstrip("/")
    if f"{location}/".startswith(f"{named}/"):
        return True
    pattern = named.replace("**/", "*")
    return glob.has_magic(named) and (fnmatchcase(location, pattern) or fnmatchcase(location, f"{pattern}/*"))


def list_inputs(inputs: list[str], wanted: Wanted = is_input, before: Sequence[InputFile] = ()) -> Listing:
    """Returns the files that the inputs name, sorted by name.

    Files that were listed `before` keep their names, and stand in for an input that has none left.
    """
    listing, known = Listing(), {file.location: file for file in before}
    for given in inputs:
        count, path = len(listing.files), local_path(given)
        if not path:
            _add_remote(given, wanted, listing)
            continue
        _add_local(given, path, wanted, listing)
        if len(listing.files) == count:
            gone = [known[given]] if given in known else [f for f in before if comes_from(f.location, given)]
            if not gone and not path.exists() and not glob.glob(str(path), recursive=True):  # noqa: PTH207
                raise ElmodError(f"{given} does not exist; check the path.")
            listing.files += gone
            listing.gone.update(file.location for file in gone)
    files = list({file.location: file for file in listing.files}.values())
    if not files:
        raise ElmodError(f"{', '.join(inputs)} holds no file in a format that ELMOD reads; check the path.")
    files = [file._replace(name=known.get(file.location, file).name) for file in files]
    # A new file whose name another has too is named by its whole location.
    uses = Counter(file.name for file in files)
    listing.files = sorted(
        file._replace(name=file.location) if uses[file.name] > 1 and file.location not in known else file
        for file in files
    )
    return listing
