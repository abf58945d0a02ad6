"""The stages that fetch the URL blocklist and the profanity list, and pin them by content."""

import io
import re
import shutil
import tarfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import BinaryIO, Self, cast

import numpy as np
import xxhash

from elmod_assets.crawl.locations import Opener, decompressed, local_path, required, suffixes, text_errors
from elmod_assets.crawl.urls import canonical, covering
from elmod_assets.errors import BadFile, ElmodError, NotBuilt
from elmod_assets.recipe.yaml_file import nearest
from elmod_assets.store.files import file_digest, fingerprint, local
from elmod_assets.store.job import Job
from elmod_assets.store.manifest import Manifest
from elmod_assets.store.stage import Facts, Output, Stage

OWN = "own list"
FIRST, LATEST = "first", "latest"  # the edition that the filter uses, and the one from the last refresh
# Mirrors split or compress the lists that are too large for their host.
_UT1_LIST = re.compile(r"(?:domains|urls)(?:\.\d+)?(?:\.gz)?")
_CATEGORY_BITS = np.uint64(0xFF)


def _entries(lines: Iterable[str]) -> Iterator[str]:
    return (entry for line in lines if (entry := line.strip()) and not entry.startswith("#"))


def _keys(entries: Iterable[str]) -> np.ndarray:
    """Returns a hash of each entry, with its last byte left free for the category."""
    return np.fromiter((xxhash.xxh3_64_intdigest(e.encode()) for e in entries), np.uint64) & ~_CATEGORY_BITS


def address_in(entry: str) -> str:
    """Returns the address in a list's entry. It is the last field, since hosts files put an IP first."""
    return canonical(entry.partition(" #")[0].split()[-1])


def _list_keys(lines: Iterable[str]) -> np.ndarray:
    return _keys(map(address_in, _entries(lines)))


@lru_cache(16)
def _entries_in(location: str, _edition: object) -> list[str]:
    """Returns the entries of a list. `_edition` only keeps the cache from giving those of an older file."""
    with Opener().open_text(location) as text:
        if suffixes(location)[0] in (".csv", ".tsv"):
            raise BadFile("is a table, and no list with one entry on each line")
        return list(_entries(text))


def with_files_read(entries: Iterable[str], setting: str) -> Iterator[str]:
    """Yields the entries of a setting, with the lines of each file in place of its path.

    It raises NotBuilt if a file is missing, since nothing made from it is then up to date.
    """
    for entry in entries:
        if not (path := Path(entry)).is_absolute():
            yield entry
            continue
        edition = (path.stat().st_ctime_ns, path.stat().st_size) if path.exists() else None
        try:
            yield from _entries_in(entry, edition)
        except BadFile as error:
            raise NotBuilt(f"{entry} {error}; fix that, or change {setting}.") from None


class BlocklistFacts(Facts):
    categories: list[str]
    entries: dict[str, int]  # by category


class ProfanityFacts(Facts):
    words: int


@dataclass(frozen=True)
class Blocklist:
    """Sorted hashes, with the category in their last byte. All workers map the same file."""

    path: Path
    categories: Sequence[str]

    @classmethod
    def of(cls, manifest: Manifest, edition: str = FIRST) -> Self:
        return cls(manifest.stored(edition), BlocklistFacts.of(manifest).categories)

    def categories_of(self, urls: Iterable[str | None]) -> list[str | None]:
        """Returns for each URL the category that blocks it, or None."""
        candidates = [covering(url) if url else [] for url in urls]
        found: list[str | None] = [None] * len(candidates)
        listed = np.load(local(self.path), mmap_mode="r")
        if len(listed):
            keys = _keys(entry for entries in candidates for entry in entries)
            url_rows = np.repeat(np.arange(len(candidates)), [len(entries) for entries in candidates])
            closest = listed[np.minimum(np.searchsorted(listed, keys), len(listed) - 1)]
            for hit in np.flatnonzero(closest & ~_CATEGORY_BITS == keys):
                found[url_rows[hit]] = self.categories[int(closest[hit] & _CATEGORY_BITS)]
        return found


def _ut1_files(source: str, opener: Opener) -> Iterator[tuple[PurePosixPath, BinaryIO | str]]:
    """Yields each file with its content, and each category that is a link with the name of its target."""
    folder = local_path(source)
    if folder and folder.is_dir():
        for path in sorted([*folder.glob("*/*"), *folder.glob("blacklists/*/*")]):
            if path.is_file():
                with path.open("rb") as file:
                    yield PurePosixPath(path), file
        return
    with opener.open(source) as stream:
        try:
            with tarfile.open(fileobj=stream, mode="r|*") as archive:
                for member in archive:
                    if member.issym():
                        yield PurePosixPath(member.name), PurePosixPath(member.linkname).name
                    elif member.isfile():
                        yield PurePosixPath(member.name), cast(BinaryIO, archive.extractfile(member))
            while stream.read(1 << 20):
                pass
        except (tarfile.TarError, EOFError) as error:
            raise BadFile(f"is not a whole archive in UT1's layout ({error})") from None


def _read_ut1(source: str, categories: list[str], opener: Opener) -> dict[str, np.ndarray]:
    parts: dict[str, list[np.ndarray]] = {}
    links: dict[str, str] = {}
    for path, content in _ut1_files(source, opener):
        if isinstance(content, str):
            links[path.name] = content
        elif _UT1_LIST.fullmatch(path.name):
            keys = parts.setdefault(path.parent.name, [])
            if path.parent.name in categories:
                with text_errors():
                    text = decompressed(content, path.name).read().decode("utf-8-sig", "replace")
                keys.append(_list_keys(io.StringIO(text, None)))
    if not parts:
        raise BadFile("has no CATEGORY/domains files, as UT1's layout has")
    for category in categories:
        if category not in parts:
            meant = links.get(category) or nearest(category, parts)
            raise ElmodError(
                f"The blocklist {source} has no category {category}; did you mean {meant}? "
                "lists.blocklist.categories names them."
            )
    return {category: np.concatenate(parts[category]) for category in categories}


def _build_blocklist(job: Job) -> Output:
    settings, opener = job.recipe.lists.blocklist, Opener(job.recipe.download)
    lists: dict[str, np.ndarray] = {}
    if settings.source:
        with required(settings.source, "lists.blocklist.source"):
            lists = _read_ut1(settings.source, [name.lower() for name in settings.categories], opener)
            if empty := [category for category, keys in lists.items() if not len(keys)]:
                raise BadFile(f"has no entries for {empty[0]}")
    own = [np.empty(0, np.uint64)]
    for location in settings.own_lists:
        with required(location, "lists.blocklist.own_lists"), opener.open_text(location) as text:
            own.append(_list_keys(text))
    lists[OWN] = np.concatenate(own)
    files = {edition: job.scratch() / f"{edition}.npy" for edition in (FIRST, LATEST)}
    numbered = [keys | np.uint64(number) for number, keys in enumerate(lists.values())]
    np.save(files[LATEST], np.unique(np.concatenate(numbered)))
    # A refresh must not rebuild every crawl, so what it adds goes to the exclusions.
    before = job.catalog.find(URL_BLOCKLIST)
    shutil.copy(before.file(FIRST) if before and before.is_whole(FIRST) else files[LATEST], files[FIRST])
    facts = BlocklistFacts(categories=list(lists), entries={name: len(keys) for name, keys in lists.items()})
    return Output(files=files, facts=facts, digest=fingerprint(file_digest(files[FIRST]), list(lists)))


def profanity_of(manifest: Manifest) -> list[str]:
    return manifest.file("words").read_text("utf-8").split("\n")


def _build_profanity(job: Job) -> Output:
    words: set[str] = set()
    for location in job.recipe.lists.profanity:
        with required(location, "lists.profanity"), Opener(job.recipe.download).open_text(location) as text:
            entries = {entry.lower() for entry in _entries(text)}
            if not entries or any(entry.startswith(("<!doctype", "<html")) for entry in entries):
                raise BadFile("is not a list with a word or phrase on each line")
        words |= entries
    path = job.scratch() / "words.txt"
    path.write_text("\n".join(sorted(words)), encoding="utf-8")
    return Output(files={"words": path}, facts=ProfanityFacts(words=len(words)))


URL_BLOCKLIST = Stage(
    "url_blocklist",
    1,
    lambda c, _: c.recipe.lists.blocklist,
    _build_blocklist,
    facts=BlocklistFacts,
    pinned=True,
)
PROFANITY_LIST = Stage(
    "profanity_list",
    1,
    lambda c, _: c.recipe.lists.profanity,
    _build_profanity,
    facts=ProfanityFacts,
    pinned=True,
)
