"""Adding crawls to a home: their names, and the checks that come before any work."""

import glob
import re
from contextlib import closing
from itertools import chain, product
from pathlib import Path, PurePosixPath
from typing import Any, cast

from elmod_assets.crawl.commoncrawl import expand, warc_files
from elmod_assets.crawl.inputs import comes_from, list_inputs
from elmod_assets.crawl.locations import CODECS, Opener, local_path
from elmod_assets.crawl.reading import read_records
from elmod_assets.errors import BadFile, ElmodError
from elmod_assets.recipe.fields import NAME_PATTERN, absolute
from elmod_assets.recipe.settings import RESERVED_NAMES, Recipe
from elmod_assets.store.files import fingerprint
from elmod_assets.store.registry import CrawlEntry, Registry
from elmod_assets.store.stage import SAMPLE

_SUFFIXES = re.compile(
    rf"(\.(warc|wet|jsonl|ndjson|json|txt|md|parquet|arrow)|{'|'.join(map(re.escape, CODECS))})+$",
    re.IGNORECASE,
)


def _taken(recipe: Recipe) -> set[str]:
    return {*RESERVED_NAMES, *recipe.extra, "latest", "all"}


def crawl_name(inputs: list[str], registry: Registry, recipe: Recipe) -> str:
    """The inputs' own name. If other inputs have it already, a short hash is added."""
    if known := next((name for name, entry in registry.crawls.items() if entry.inputs == inputs), None):
        return known
    path = PurePosixPath(inputs[0])
    stem = next(part for part in (*reversed(path.parts), "input") if not glob.has_magic(part))
    name = re.sub(r"[^A-Za-z0-9_.-]+", "-", _SUFFIXES.sub("", stem)).strip("-._")[:80] or "input"
    return (
        f"{name}-{fingerprint(inputs)[:6]}" if name in {*registry.crawls, *_taken(recipe), SAMPLE} else name
    )


def _check_readable(inputs: list[str], recipe: Recipe) -> None:
    """Refuses inputs of which not one begins as it should. Damage further on is found by extraction."""
    problem = ""
    for file in list_inputs(inputs).files:
        if not local_path(file.location):
            return
        try:
            with closing(cast(Any, read_records(file.location, Opener(), recipe.extract, False))) as records:
                next(records, None)
            return
        except BadFile as error:
            problem = problem or f"{file.location} {error}"
    raise ElmodError(f"{problem}; ELMOD reads WARC, WET, JSONL, Parquet and text files.")


def _overlapped(inputs: list[str], registry: Registry) -> str | None:
    """The crawl that has some of these files already."""

    def overlap(own: list[str]) -> bool:
        if not set(own).isdisjoint(inputs):
            return True
        wide, own_wide = (
            [g for g in side if glob.has_magic(g) or Path(g).is_dir()] for side in (inputs, own)
        )
        pairs = chain(product(own, wide), product(inputs, own_wide))
        return any(comes_from(location, given) for location, given in pairs)

    found = [name for name, entry in registry.crawls.items() if not entry.by_sensor and overlap(entry.inputs)]
    if same := [name for name in found if registry.crawls[name].inputs == inputs]:
        return same[0]
    if len(found) > 1:
        raise ElmodError(
            f"The inputs overlap with the crawls {', '.join(found)}; name only new files, or give --crawl."
        )
    return found[0] if found else None


def requested(
    inputs: list[str], crawls: list[str], max_files: int | None, registry: Registry, recipe: Recipe
) -> dict[str, CrawlEntry]:
    """The crawls that a command asks for, checked. It changes nothing."""
    for name in crawls:
        if not re.fullmatch(NAME_PATTERN, name) or (inputs and name in _taken(recipe)):
            raise ElmodError(
                f"{name} cannot name a crawl; use letters, digits and dashes, and no corpus's name."
            )
    if inputs:
        if len(crawls) > 1:
            raise ElmodError("The inputs become one crawl; give --crawl once.")
        inputs = [absolute(given, Path.cwd()) for given in inputs]
        _check_readable(inputs, recipe)
        if not crawls and (known := _overlapped(inputs, registry)):
            name, inputs = known, list(dict.fromkeys([*registry.crawls[known].inputs, *inputs]))
        else:
            name = crawls[0] if crawls else crawl_name(inputs, registry, recipe)
        return {name: CrawlEntry(inputs=inputs, max_files=max_files)}
    if not crawls and not registry.crawls:
        crawls = [name for name in recipe.crawl.start_with if name != SAMPLE]
    entries, opener = {}, Opener(recipe.download)
    for name in expand(crawls, recipe.crawl, opener) or ([*registry.crawls] if max_files else []):
        if name in crawls and name not in (*registry.crawls, SAMPLE):
            warc_files(name, recipe.crawl, opener)
        entry = registry.crawls.get(name, CrawlEntry())
        entries[name] = entry.model_copy(update={"max_files": max_files or entry.max_files})
    return entries
