"""Adding crawls to a home: their names, and the checks that come before any work."""

import glob
import re
from contextlib import closing
from itertools import product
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


def _reserved_names(recipe: Recipe) -> set[str]:
    return {*RESERVED_NAMES, *recipe.extra, "latest", "all"}


def crawl_name(inputs: list[str], registry: Registry, recipe: Recipe) -> str:
    """Returns a name for the crawl of these inputs. If other inputs have it, a short hash is added."""
    if known := next((name for name, entry in registry.crawls.items() if entry.inputs == inputs), None):
        return known
    path = PurePosixPath(inputs[0])
    stem = next(part for part in (*reversed(path.parts), "input") if not glob.has_magic(part))
    name = re.sub(r"[^A-Za-z0-9_.-]+", "-", _SUFFIXES.sub("", stem)).strip("-._")[:80] or "input"
    is_taken = name in {*registry.crawls, *_reserved_names(recipe), SAMPLE}
    return f"{name}-{fingerprint(inputs)[:6]}" if is_taken else name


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


def _covers_any(inputs: list[str], others: list[str]) -> bool:
    """Returns whether a folder or glob among the inputs covers one of the others."""
    wide = [given for given in inputs if glob.has_magic(given) or Path(given).is_dir()]
    return any(comes_from(location, given) for location, given in product(others, wide))


def _overlapped(inputs: list[str], registry: Registry) -> str | None:
    """Returns the crawl that has some of these files already, if there is one."""

    def overlap(others: list[str]) -> bool:
        has_same = not set(others).isdisjoint(inputs)
        return has_same or _covers_any(inputs, others) or _covers_any(others, inputs)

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
    """Returns the crawls that a command asks for, once they are checked. It changes nothing."""
    for name in crawls:
        if not re.fullmatch(NAME_PATTERN, name) or (inputs and name in _reserved_names(recipe)):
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
    names = expand(crawls, recipe.crawl, opener)
    if not names and max_files:  # the limit then applies to the home's crawls
        names = list(registry.crawls)
    for name in names:
        if name in crawls and name not in (*registry.crawls, SAMPLE):
            warc_files(name, recipe.crawl, opener)  # raises if there is no such crawl
        entry = registry.crawls.get(name, CrawlEntry())
        entries[name] = entry.model_copy(update={"max_files": max_files or entry.max_files})
    return entries
