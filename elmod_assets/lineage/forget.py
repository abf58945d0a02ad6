"""Takedowns: finding all that one covers, and carrying it out."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import polars as pl

from elmod_assets.crawl.extract import EXTRACTED
from elmod_assets.crawl.identity import DOC_ID, key_of
from elmod_assets.crawl.takedowns import text_hash
from elmod_assets.crawl.text_shards import places_of
from elmod_assets.crawl.url_index import PAGES, terms_of
from elmod_assets.crawl.url_masking import with_masked_urls
from elmod_assets.crawl.urls import canonical, check_findable, host_and_path
from elmod_assets.curate.copy_index import COPIES
from elmod_assets.curate.dedup.stage import DEDUPLICATED
from elmod_assets.errors import ElmodError, NotBuilt
from elmod_assets.export.destination import exports_of
from elmod_assets.graph import BUILD_ORDER, NODES
from elmod_assets.instruct.data import INSTRUCTIONS, text_of
from elmod_assets.lineage.history import uses_of
from elmod_assets.lineage.scrub import LOCK, covered, covered_conversations, finish_takedowns
from elmod_assets.lineage.stored import shards_with_ids, shards_with_terms
from elmod_assets.store.build import Builder
from elmod_assets.store.home import Home
from elmod_assets.store.job import Spending
from elmod_assets.store.shard import Damaged, Shard, stored_shards
from elmod_assets.store.stage import Catalog, Stage
from elmod_assets.store.takedowns import Takedowns
from elmod_assets.tokens.sources import DERIVED
from elmod_assets.tokens.tokenizer import TOKENIZER
from elmod_assets.work import all_work, record_current

_HOST = re.compile(r"[\w-]+(\.[\w-]+)+")
_COLUMNS = dict.fromkeys(("doc_id", "url", "crawl"), pl.String)


@dataclass(frozen=True)
class Scope:
    wanted: Takedowns
    documents: pl.DataFrame

    @property
    def ids(self) -> list[str]:
        return self.documents["doc_id"].to_list()


def _add_documents(catalog: Catalog, wanted: Takedowns, ids: set[str], by_text: bool) -> set[str]:
    """Adds the documents to `wanted` by their URL or text, which a later crawl has too. Returns their ids."""
    found, keys = set(), set(map(key_of, ids))
    for source in catalog.sources:
        manifest = catalog.find(EXTRACTED, source)
        for shard in manifest.shards(places_of(manifest, keys)) if manifest and ids else ():
            batches = (b.filter(pl.col("doc_id").is_in(ids)) for b in shard.batches("doc_id", "url", "text"))
            for doc_id, url, text in (row for batch in batches for row in batch.iter_rows()):
                found.add(doc_id)
                wanted.urls.update([canonical(url)] if url else ())
                wanted.texts.update([text_hash(text)] if text and (by_text or not url) else ())
    for shard in stored_shards(catalog.home.folder(INSTRUCTIONS.name)) if ids - found else ():
        for batch in (b.filter(pl.col("doc_id").is_in(ids)) for b in shard.batches("doc_id", "messages")):
            found.update(batch["doc_id"])
            wanted.texts.update(map(text_hash, text_of(batch["messages"]).drop_nulls()))
    return found


def _unless_discarded(shard: Shard) -> AbstractContextManager[None]:
    """Damage stops a takedown, which could not tell what it covers, until `--verify` has dealt with it."""
    return nullcontext() if shard.digest else suppress(Damaged)


def _scope(home: Home, wanted: Takedowns) -> Scope:
    found = [pl.DataFrame(schema=_COLUMNS)]
    for shard in stored_shards(home.folder(INSTRUCTIONS.name)) if wanted.texts else ():
        with _unless_discarded(shard):
            rows = [
                (doc_id, None, INSTRUCTIONS.name) for doc_id in covered_conversations(home, wanted, shard)
            ]
            found.append(pl.DataFrame(rows, _COLUMNS, orient="row"))
    for source, shard in shards_with_terms(home, PAGES, terms_of(wanted)):
        with _unless_discarded(shard):
            found += [batch.select("doc_id", "url", crawl=pl.lit(source)) for batch in covered(wanted, shard)]
    return Scope(wanted, with_masked_urls(pl.concat(found)).unique(maintain_order=True))


def scope_of(catalog: Catalog, targets: list[str]) -> Scope:
    """Finds the stored documents that the targets cover.

    A bare name such as example.org is a whole site. With a scheme or a path, it is one page.
    """
    wanted, ids = Takedowns(), set()
    for target in (target.strip() for target in targets):
        check_findable(target)
        host, path = host_and_path(target)
        if is_id := DOC_ID.fullmatch(target.lower()):
            ids.add(is_id[1])
        elif not _HOST.fullmatch(host):
            raise ElmodError(f"{target} is no URL, domain or document id; give one such as example.org.")
        else:
            (wanted.urls if path or "://" in target else wanted.domains).add(host + path)
    if unknown := ids - _add_documents(catalog, wanted, ids, by_text=False):
        raise ElmodError(
            f"No built crawl has the document {min(unknown)}; check the id with `elmod explain`."
        )
    return _scope(catalog.home, wanted)


def _shards_beside(home: Home, scope: Scope, *stages: Stage) -> Iterator[Shard]:
    for source, ids in scope.documents.group_by("crawl").agg("doc_id").rows():
        for stage in stages if source != INSTRUCTIONS.name else ():
            yield from (shard for shard, _ in shards_with_ids(home, stage, source, ids))


def with_duplicates(catalog: Catalog, scope: Scope) -> Scope:
    """Returns the scope with the other members of each document's cluster."""
    home, survivors = catalog.home, set(scope.ids)
    for shard in _shards_beside(home, scope, DEDUPLICATED):
        own = shard.read("doc_id", "duplicate_of").filter(pl.col("doc_id").is_in(scope.ids))
        survivors.update(own["duplicate_of"].drop_nulls())
    others = set(survivors)
    for _, shard in shards_with_terms(home, COPIES, survivors):
        others.update(
            shard.read("doc_id", "duplicate_of").filter(pl.col("duplicate_of").is_in(survivors))["doc_id"]
        )
    wanted = scope.wanted.model_copy(deep=True)
    _add_documents(catalog, wanted, others, by_text=True)
    return _scope(catalog.home, wanted)


def consequences(catalog: Catalog, scope: Scope) -> dict[str, Any]:
    home, ids, crawls = catalog.home, scope.ids, set(scope.documents["crawl"])
    derived = [shard.read("doc_id", "parent_id", "reason") for shard in _shards_beside(home, scope, *DERIVED)]
    own = pl.col("parent_id").is_in(ids) & pl.col("reason").is_null()
    uses = uses_of(catalog, ids) if ids else []
    return {
        "derived": len({doc_id for frame in derived for doc_id in frame.filter(own)["doc_id"]}),
        "mixes": sorted({use["mix"] for use in uses}),
        "checkpoints": sorted({checkpoint for use in uses for checkpoint in use["checkpoints"]}),
        "exports": sorted({str(export.path) for export in exports_of(home) if crawls & set(export.sources)}),
    }


def take_down(catalog: Catalog, wanted: Takedowns) -> bool:
    """Returns whether the takedown is finished. If not, the run that is at work finishes it.

    What was up to date, as far as the tokens, is built again, unless that needs new replies of an LLM.
    """
    groups = takewhile(lambda group: group[0] is not NODES[TOKENIZER.name], BUILD_ORDER)
    work = all_work(catalog, {node.name for group in groups for node in group})
    units = [unit for own in work for unit in own.node.units(catalog, own.crawl) if catalog.current(*unit)]
    record_current(catalog)
    with catalog.home.lock(LOCK):
        known = Takedowns.read(catalog.home)
        known.urls, known.domains = known.urls | wanted.urls, known.domains | wanted.domains
        known.texts, known.scrubbed, known.finished = known.texts | wanted.texts, False, False
        known.write(catalog.home)
    finished = finish_takedowns(catalog.home)
    catalog.release()
    builder, goes_on = Builder(catalog, spending=Spending(allowed=False)), True
    with builder.running():
        while goes_on:  # a source that is built can put a later one out of date
            goes_on = False
            for unit in (unit for unit in units if not catalog.find(*unit)):
                with suppress(NotBuilt):
                    goes_on |= builder.make(*unit)[1]
    return finished
