"""Giving the takedowns of format 1 what later ones have."""

import re
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import polars as pl

from elmod_assets.crawl.extract import EXTRACTED
from elmod_assets.crawl.takedowns import blanked_ids
from elmod_assets.crawl.urls import canonical
from elmod_assets.curate.dedup.stage import DEDUPLICATED
from elmod_assets.curate.phrases import phrases_to_keep
from elmod_assets.export.destination import exports_of
from elmod_assets.last_build import last_build
from elmod_assets.quality.labels import LABELS
from elmod_assets.store.files import content_name, write_text
from elmod_assets.store.home import Home
from elmod_assets.store.manifest import TOMBSTONE
from elmod_assets.store.shard import Damaged, Shard, stored_shards
from elmod_assets.store.stage import Catalog
from elmod_assets.taken_wording import remember

_TEMPORARY = re.compile(r"\.[0-9a-f]{32}\.tmp\.(parquet|jsonl)", re.IGNORECASE)


def _repeated(text: Shard, verdicts: Shard, taken: set[str]) -> Iterator[str]:
    """Yields the copies and passages of taken-down texts. Deduplication has noted where they are."""
    rows = verdicts.read("doc_id", "duplicate_of", "cuts", "passage_owners")
    owns = pl.col("passage_owners").list.eval(pl.element().is_in(taken)).list.any()
    rows = rows.filter(pl.col("duplicate_of").is_in(taken) | owns)
    for batch in text.batches("doc_id", "text") if rows.height else ():
        for _, wording, survivor, cuts, owners in batch.join(rows, "doc_id").iter_rows():
            if survivor:
                yield wording
            for cut, owner in zip(cuts, owners, strict=True):
                if owner in taken:
                    yield wording[cut["start"] : cut["end"]]


def _phrases_of_copies(view: Catalog) -> list[np.ndarray]:
    """Returns the hashes by which copies of the taken-down texts will be known, for each shard."""
    taken, pairs = set[str](), list[tuple[Shard, Shard]]()
    for source in view.sources:
        if deduplicated := view.find(DEDUPLICATED, source):
            texts = view.need(EXTRACTED, source).shards()
            taken.update(blanked_ids(view.takedowns, source, {text.digest for text in texts}))
            pairs += zip(texts, deduplicated.shards(), strict=True)
    phrases = []
    for text, verdicts in pairs:
        with suppress(Damaged):
            wording = pl.Series(list(_repeated(text, verdicts, taken)), dtype=pl.String)
            phrases.append(phrases_to_keep(wording))
    return phrases


def update_takedowns(home: Home) -> None:
    view = last_build(Catalog(home, home.recipe()))
    takedowns = view.takedowns
    if not takedowns.key:
        return
    takedowns.urls |= set(map(canonical, takedowns.urls))  # which now masks what a URL gives away
    phrases = _phrases_of_copies(view)
    if any(map(len, phrases)):
        remember(home, takedowns, np.unique(np.concatenate(phrases)))
    for labels in stored_shards(home.folder(LABELS.name)):
        with suppress(Damaged):
            if "" in labels.read("text")["text"]:
                write_text(labels.side(TOMBSTONE), content_name(labels.path))
    takedowns.scrubbed = takedowns.finished
    takedowns.write(home)


def remove_killed_exports(home: Home) -> None:
    for folder in {export.path.parent for export in exports_of(home) if export.path.suffix}:
        for path in folder.glob(".*.tmp.*"):
            if _TEMPORARY.fullmatch(path.name):
                path.unlink(missing_ok=True)
