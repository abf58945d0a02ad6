"""Removing taken-down text from every stored file.

Each step can be repeated, so an interruption is harmless.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager

import numpy as np
import polars as pl

from elmod_assets.crawl.extract import EXTRACTED
from elmod_assets.crawl.identity import is_positional
from elmod_assets.crawl.takedowns import blanked_ids, cover, covers_url
from elmod_assets.crawl.url_index import PAGES, terms_of
from elmod_assets.curate.phrases import phrases_to_keep
from elmod_assets.export.destination import exports_of, unfinished_of
from elmod_assets.instruct.data import INSTRUCTIONS, taken_down
from elmod_assets.lineage.blanking import blank_conversations, blank_labels, blank_texts, pad_tokens
from elmod_assets.lineage.stored import shards_with_ids, shards_with_terms
from elmod_assets.llm.cache import ReplyCache, cache_path
from elmod_assets.model.stream import TOKEN_TYPES
from elmod_assets.quality.labels import LABELS
from elmod_assets.store.damage import discard
from elmod_assets.store.files import entries, is_remote, remove
from elmod_assets.store.home import Home
from elmod_assets.store.runs import ADMISSION, live_runs
from elmod_assets.store.shard import Damaged, Shard, stored_shards
from elmod_assets.store.stage import Stage
from elmod_assets.store.takedowns import PHRASES, Takedowns
from elmod_assets.store.versions import purge
from elmod_assets.synthetic.translation_scores import TRANSLATION_MODEL
from elmod_assets.taken_wording import remember
from elmod_assets.tokens.sources import DERIVED
from elmod_assets.tokens.tokenize import TOKENIZED
from elmod_assets.tokens.tokenizer import TOKENIZER
from elmod_assets.training.tuning import INSTRUCT

LOCK = "takedowns"


def covered(takedowns: Takedowns, shard: Shard) -> Iterator[pl.DataFrame]:
    """Those documents of a shard of extracted text that it still holds text of, or once did."""
    if takedowns.texts or any(covers_url(takedowns, url) for url in shard.read("url")["url"]):
        for batch in shard.batches("doc_id", "url", "text"):
            batch = batch.drop_nulls("text")
            yield batch.filter(cover(takedowns, batch["url"], batch["text"]))


def covered_conversations(home: Home, takedowns: Takedowns, shard: Shard) -> Iterator[str]:
    for batch in shard.batches("doc_id", "messages"):
        yield from batch["doc_id"].filter(
            taken_down(batch["messages"], takedowns.texts, takedowns.phrases_file(home))
        )


@contextmanager
def _or_deleted(home: Home, shard: Shard) -> Iterator[None]:
    """Deletes the shard if it is damaged, since it cannot be searched. A missing one is passed over."""
    try:
        yield
    except Damaged, FileNotFoundError:
        if shard.path.exists():
            discard(home, shard.path)
            for path in (*map(shard.side, TOKEN_TYPES), shard.path):
                remove(path)


def note_covered(home: Home, takedowns: Takedowns) -> None:
    """Records the ids and the wording of the covered documents, before their text is blanked."""
    phrases = []
    for source, shard in shards_with_terms(home, PAGES, terms_of(takedowns)):
        with _or_deleted(home, shard):
            for batch in filter(len, covered(takedowns, shard)):
                known = takedowns.blanked.setdefault(source, {})
                known[shard.digest] = sorted({*known.get(shard.digest, ()), *batch["doc_id"]})
                phrases.append(phrases_to_keep(batch["text"]))
    if any(map(len, phrases)):
        remember(home, takedowns, np.unique(np.concatenate(phrases)))
    for shard in stored_shards(home.folder(INSTRUCTIONS.name)):
        with _or_deleted(home, shard):
            takedowns.conversations.update(covered_conversations(home, takedowns, shard))


def _descendants(home: Home, takedowns: Takedowns, *stages: Stage) -> Iterator[tuple[Shard, list[str]]]:
    """The stages' shards, each with the ids that are taken down in the text that it was made from."""
    for source in takedowns.blanked:
        every = blanked_ids(takedowns, source)
        for stage in stages:
            for shard, digests in shards_with_ids(home, stage, source, every):
                yield shard, blanked_ids(takedowns, source, digests) if digests else every


def _blank_all(home: Home, takedowns: Takedowns) -> None:
    for source, by_digest in takedowns.blanked.items():
        for shard, _ in shards_with_ids(home, EXTRACTED, source, blanked_ids(takedowns, source)):
            if ids := by_digest.get(shard.digest):
                with _or_deleted(home, shard):
                    blank_texts(shard, shard.read("doc_id")["doc_id"].is_in(ids))
    for shard, own in _descendants(home, takedowns, *DERIVED):
        with _or_deleted(home, shard):
            blank_texts(shard, shard.read("parent_id")["parent_id"].is_in(own))
    for shard, own in _descendants(home, takedowns, *TOKENIZED.values()):
        with _or_deleted(home, shard):
            pad_tokens(shard, own)
    for shard in stored_shards(home.folder(INSTRUCTIONS.name)):
        with _or_deleted(home, shard):
            blank_conversations(shard, takedowns.conversations)
    ids = [doc_id for source in takedowns.blanked for doc_id in blanked_ids(takedowns, source)]
    if cache_path(home).exists():
        with closing(ReplyCache(cache_path(home))) as cache:
            origins = cache.origins(terms_of(takedowns))
            ids += [i for i, url, text in origins if covers_url(takedowns, url) or text in takedowns.texts]
            cache.forget(ids)
    for shard in stored_shards(home.folder(LABELS.name)):
        with _or_deleted(home, shard):
            labels = shard.read("doc_id", "url", "text")
            by_id = labels["doc_id"].is_in(ids).fill_null(False)
            # Another page may have had a positional id, so where there is a URL it decides.
            is_sure = pl.Series(
                [not (url and i and is_positional(i)) for i, url, _ in labels.iter_rows()], dtype=pl.Boolean
            )
            blank_labels(shard, cover(takedowns, labels["url"], labels["text"]) | (by_id & is_sure))


def remove_leftovers(home: Home) -> None:
    """Deletes the text that killed runs and exports have left. No run may be at work."""
    temporary = [path for folder in ("store", "copies") for path in (home.path / folder).rglob(".*.tmp*")]
    scratch = [home.scratch(stage.name) for stage in (LABELS, TRANSLATION_MODEL)]
    scratch += [home.folder(stage.name) / "scratch" for stage in (LABELS, TRANSLATION_MODEL, TOKENIZER)]
    packed = home.scratch(INSTRUCT.name).glob("*/*.bin*")
    for path in (*temporary, *scratch, *packed, *(unfinished_of(export.path) for export in exports_of(home))):
        remove(path)


def finish_takedowns(home: Home, own_run: str | None = None) -> bool:
    """Removes what the takedowns cover, and returns whether all are finished now.

    A run that is still at work may yet write the text, and scrubs at its end.
    """
    if Takedowns.read(home).finished:
        return True
    with home.lock(LOCK), home.lock(ADMISSION):
        takedowns = Takedowns.read(home)
        alone = not set(live_runs(home)) - {own_run}
        note_covered(home, takedowns)
        takedowns.write(home)
        _blank_all(home, takedowns)
        if alone:
            remove_leftovers(home)
            for name in entries(home.folder(PHRASES)).keys() - {takedowns.phrases}:
                remove(home.folder(PHRASES) / name)
            takedowns.purged = not is_remote(home.store) or purge(home.store)
        takedowns.scrubbed, takedowns.finished = True, alone
        takedowns.write(home)
    return alone
