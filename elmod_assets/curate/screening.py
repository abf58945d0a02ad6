"""The stage that finds what exclusions and takedowns cover, before deduplication picks survivors.

So an excluded scraper never displaces the original. It stores a row only for a document that it covers,
and no shard at all while there is nothing to look for.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import polars as pl

from elmod_assets.crawl.extract import EXTRACTED
from elmod_assets.crawl.lists import FIRST, LATEST, URL_BLOCKLIST, Blocklist, address_in, with_files_read
from elmod_assets.crawl.takedowns import TAKEDOWN, cover
from elmod_assets.crawl.urls import covering
from elmod_assets.curate.filters import FILTERED
from elmod_assets.curate.parts import Part, part_tasks, parts_of
from elmod_assets.curate.phrases import COPY_SHARE, SHORTEST_PASSAGE, echoes, read_phrases
from elmod_assets.recipe.profile import Profile
from elmod_assets.store.files import fingerprint
from elmod_assets.store.funnel import VERDICT, decision, with_verdict
from elmod_assets.store.job import Job
from elmod_assets.store.manifest import Manifest
from elmod_assets.store.mapping import ShardWriter
from elmod_assets.store.shard import Shard
from elmod_assets.store.stage import Catalog, Output, Stage
from elmod_assets.store.takedowns import Takedowns
from elmod_assets.text.lines import count_words
from elmod_assets.text.spans import SPANS, applied, blank

STEP = "exclude"
TAKEDOWN_COPY, TAKEDOWN_PASSAGE = "takedown_copy", "takedown_passage"
SCHEMA = pl.Schema(VERDICT | {"cuts": SPANS})  # `words` counts those that are cut
_ECHOES = pl.Schema(
    {"row": pl.UInt32(), "share": pl.Float64(), "cuts": SPANS, "words": pl.UInt32(), "left": pl.Int64()}
)


def fewest_words(profile: Profile) -> int:
    """Returns the words that a document must have left after cuts."""
    return profile.filters.document.min_words if profile.filters.document.enabled else 1


def shortest_passage(profile: Profile) -> int:
    return min(profile.dedup.min_passage_bytes or SHORTEST_PASSAGE, SHORTEST_PASSAGE)


@dataclass(frozen=True)
class _Search:
    """What the screening looks for."""

    blocklist: Blocklist | None
    listed: set[str]
    takedowns: Takedowns
    phrases: Path | None
    min_words: int
    min_bytes: int


def _batches(search: _Search, part: Part) -> Iterator[pl.DataFrame]:
    """Yields the documents that passed the filters. Their text is read only if there is a takedown."""
    if search.takedowns.key:
        passed = part.left().select("doc_id", "spans")
        for batch in part.text.batches("doc_id", "url", "text"):
            yield batch.join(passed, "doc_id", maintain_order="left")
    else:
        urls = part.left().join(part.text.read("doc_id", "url"), "doc_id", maintain_order="left")
        yield urls.with_columns(text=pl.lit(None, pl.String))


def _with_echoes(search: _Search, batch: pl.DataFrame) -> pl.DataFrame:
    """Adds what each document repeats of taken-down text.

    That is `share` and `cuts`, and for a document with cuts the `words` in them and those `left`.
    """
    texts = applied(batch["text"], batch["spans"], blank) if search.phrases else batch["text"]
    rows = []
    for row, share, passages in echoes(texts, read_phrases(search.phrases), search.min_bytes):
        cuts = [{"start": start, "end": end, "rule": TAKEDOWN_PASSAGE} for start, end in passages]
        cut = "\n".join(texts[row][start:end] for start, end in passages)
        words, total = count_words(pl.Series([cut, texts[row]]))
        rows.append({"row": row, "share": share, "cuts": cuts, "words": words, "left": total - words})
    return batch.with_row_index("row").join(pl.DataFrame(rows, _ECHOES), "row", "left", maintain_order="left")


def _screen(search: _Search, part: Part, out: ShardWriter) -> None:
    share, left = pl.col("share"), pl.col("left")
    rules = [
        (pl.col("taken") | (pl.col("text") == ""), decision(STEP, TAKEDOWN)),
        (pl.col("entry").is_not_null(), decision(STEP, "excluded", detail=pl.col("entry"))),
        (pl.col("blocked").is_not_null(), decision(STEP, "blocked_later", detail=pl.col("blocked"))),
        (share >= COPY_SHARE, decision(STEP, TAKEDOWN_COPY, share, COPY_SHARE)),
        (left < search.min_words, decision(STEP, TAKEDOWN_PASSAGE, left, search.min_words)),
    ]
    for batch in filter(len, _batches(search, part)):
        urls = batch["url"].to_list()
        blocked = search.blocklist.categories_of(urls) if search.blocklist else [None] * len(urls)
        entries = [
            next((e for e in covering(url) if e in search.listed), None) if url and search.listed else None
            for url in urls
        ]
        batch = _with_echoes(search, batch).with_columns(
            pl.col("cuts").fill_null([]),
            taken=cover(search.takedowns, batch["url"], batch["text"]),
            blocked=pl.Series(blocked, dtype=pl.String),
            entry=pl.Series(entries, dtype=pl.String),
        )
        found = with_verdict(batch, rules).filter(pl.col("reason").is_not_null() | share.is_not_null())
        out.counts["documents"] += found.height
        out.write(found)


def _hands_on(batch: pl.DataFrame) -> pl.DataFrame:
    return batch.select("doc_id", "decisions", "cuts")


def _lists(catalog: Catalog, source: str) -> tuple[str | None, list[str]]:
    """Returns the blocklist's latest edition if it is newer than the filters', and the excluded addresses."""
    editions = catalog.need(URL_BLOCKLIST).files
    refreshed = editions[LATEST] != editions[FIRST] and catalog.profile(source).filters.url.enabled
    entries = with_files_read(filter(str.strip, catalog.recipe.lists.exclude), "lists.exclude")
    return editions[LATEST] if refreshed else None, sorted(map(address_in, entries))


def _settings(catalog: Catalog, source: str) -> object:
    profile, key = catalog.profile(source), catalog.takedowns.key
    return _lists(catalog, source), key and (key, fewest_words(profile), shortest_passage(profile))


def _build(job: Job) -> Output:
    latest, listed = _lists(job.catalog, job.source)
    takedowns, shards = job.catalog.takedowns, []
    if latest or listed or takedowns.key:
        search = _Search(
            Blocklist.of(job.input(URL_BLOCKLIST), LATEST) if latest else None,
            set(listed),
            takedowns.model_copy(update={"blanked": {}}),
            takedowns.phrases_file(job.catalog.home),
            fewest_words(job.profile),
            shortest_passage(job.profile),
        )
        tasks = part_tasks(partial(_screen, search), parts_of([job.input(EXTRACTED), job.input(FILTERED)]))
        shards = job.map(tasks, _settings(job.catalog, job.source)).shards
    return Output(
        shards, digest=fingerprint([(s.name, s.digest) for s in shards if s.counts.get("documents")])
    )


SCREENING = Stage(
    "screening",
    1,
    _settings,
    _build,
    per_source=True,
    needs=(EXTRACTED, FILTERED, URL_BLOCKLIST),
    schema=SCHEMA,
    hands_on=_hands_on,
)


def findings(screening: Manifest, count: int) -> list[Shard | None]:
    """Returns for each of a source's `count` shards that of the screening, or None if it has no row."""
    return [s if s.counts.get("documents") else None for s in screening.shards()] or [None] * count


def read_findings(shard: Shard | None) -> pl.DataFrame:
    return shard.read() if shard else pl.DataFrame(schema=SCHEMA)


def screened_parts(job: Job) -> list[Part]:
    """Returns the documents that passed the filters and the screening, which deduplication looks at."""
    parts = parts_of([job.input(EXTRACTED), job.input(FILTERED)])
    found = findings(job.input(SCREENING), len(parts))
    return [replace(part, findings=shard) for part, shard in zip(parts, found, strict=True)]
