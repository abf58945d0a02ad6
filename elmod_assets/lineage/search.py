"""Finding documents by their site, or by a phrase of their masked text."""

import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from elmod_assets.crawl.extract import EXTRACTED
from elmod_assets.crawl.urls import covering, host_and_path
from elmod_assets.curate.masking.stage import masker_of
from elmod_assets.errors import ElmodError
from elmod_assets.store.shard import Shard
from elmod_assets.store.stage import Catalog, Stage
from elmod_assets.text.spans import PLACEHOLDER
from elmod_assets.tokens.sources import DERIVED

Row = dict[str, Any]
MAX_PHRASE = 2000  # characters
_AROUND = 80


@dataclass
class Found:
    rows: list[Row] = field(default_factory=list)
    resume: int | None = None  # where to go on, if it stopped before the last shard


def scan(
    shards: list[tuple[str, Shard]],
    look: Callable[[str, Shard], list[Row]],
    start: int,
    limit: int,
    seconds: float | None,
) -> Found:
    """`start` counts a shard as a billion rows, so that it can name a row within one."""
    found, (first, skip), began = Found(), divmod(start, 10**9), time.monotonic()
    for place in range(first, len(shards)):
        if place > first and seconds and time.monotonic() - began > seconds:
            return Found(found.rows, place * 10**9)
        rows, room = look(*shards[place])[skip:], limit - len(found.rows)
        found.rows += rows[:room]
        if len(rows) > room:
            return Found(found.rows, place * 10**9 + skip + room)
        skip = 0
    return found


def shards_of(catalog: Catalog, sources: list[str], *stages: Stage) -> list[tuple[str, Shard]]:
    manifests = ((source, catalog.find(stage, source)) for stage in stages for source in sources)
    return [(source, shard) for source, manifest in manifests if manifest for shard in manifest.shards()]


def by_site(
    catalog: Catalog, site: str, start: int = 0, limit: int = 100, seconds: float | None = None
) -> Found:
    host, path = host_and_path(site)

    def look(source: str, shard: Shard) -> list[Row]:
        near = pl.col("url").str.contains(f"(?i){re.escape(host)}") | ("xn--" in host)
        rows = shard.read("doc_id", "url").drop_nulls().filter(near).iter_rows()
        return [{"doc_id": doc_id} for doc_id, url in rows if host + path in covering(url)]

    return scan(shards_of(catalog, catalog.sources, EXTRACTED), look, start, limit, seconds)


def _pattern(phrase: str) -> str:
    return "(?i)" + r"\s+".join(map(pl.escape_regex, phrase.split()))


def _excerpts(texts: pl.Series, phrase: str) -> Iterator[str | None]:
    starts = texts.str.extract(f"(?s)^(.*?){_pattern(phrase)}").str.len_chars()
    for text, at in zip(texts, starts, strict=True):
        yield (
            None if at is None else " ".join(text[max(0, at - _AROUND) : at + len(phrase) + _AROUND].split())
        )


def by_text(
    catalog: Catalog, phrase: str, start: int = 0, limit: int = 100, seconds: float | None = None
) -> Found:
    """In any case and wrapping, in dropped and derived documents too. What is masked cannot be found."""
    if not phrase.strip() or len(phrase) > MAX_PHRASE:
        raise ElmodError(f"A phrase must have between 1 and {MAX_PHRASE:,} characters.")
    # Stored text has no placeholders yet, so the longest stretch between them picks the candidates.
    stretch = max(re.split(f"(?i){PLACEHOLDER.pattern}", phrase), key=len)

    def look(source: str, shard: Shard) -> list[Row]:
        rows = []
        for batch in shard.batches("doc_id", "text"):
            if (batch := batch.filter(pl.col("text").str.contains(_pattern(stretch)))).height:
                excerpts = _excerpts(masker_of(catalog, source).masked(batch["text"]), phrase)
                rows += [
                    {"doc_id": i, "excerpt": e} for i, e in zip(batch["doc_id"], excerpts, strict=True) if e
                ]
        return rows

    return scan(shards_of(catalog, catalog.sources, EXTRACTED, *DERIVED), look, start, limit, seconds)
