"""Takedowns: finding all that one covers, and carrying it out."""

import re
from dataclasses import dataclass
from typing import Any

import polars as pl

from elmod_assets.crawl.extract import EXTRACTED, file_key
from elmod_assets.crawl.takedowns import Takedowns, text_hash
from elmod_assets.crawl.urls import canonical, host_and_path
from elmod_assets.curate.decontaminate import DECONTAMINATED
from elmod_assets.curate.dedup.stage import DEDUPLICATED
from elmod_assets.curate.exclusions import EXCLUSIONS
from elmod_assets.errors import ElmodError
from elmod_assets.export.corpus import exports_of
from elmod_assets.lineage.history import DOC_ID, uses_of
from elmod_assets.lineage.scrub import LOCK, covered, every_shard, finish_takedowns
from elmod_assets.store.build import Builder
from elmod_assets.store.home import Home
from elmod_assets.store.stage import Catalog
from elmod_assets.tokens.sources import DERIVED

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
    """By their URLs, so that a later crawl cannot bring them back. Returns those that were found."""
    found, keys = set(), {doc_id.partition("-")[0] for doc_id in ids}
    for source in catalog.sources:
        manifest = catalog.find(EXTRACTED, source)
        for shard in manifest.shards() if manifest and ids else ():
            if file_key(source, shard.name) not in keys:
                continue
            batches = (b.filter(pl.col("doc_id").is_in(ids)) for b in shard.batches("doc_id", "url", "text"))
            for doc_id, url, text in (row for batch in batches for row in batch.iter_rows()):
                found.add(doc_id)
                wanted.urls.update([canonical(url)] if url else ())
                wanted.texts.update([text_hash(text)] if text and (by_text or not url) else ())
    return found


def _scope(home: Home, wanted: Takedowns) -> Scope:
    found = [
        covered(wanted, shard).with_columns(crawl=pl.lit(source))
        for source, shard in every_shard(home, EXTRACTED)
    ]
    return Scope(wanted, pl.concat([pl.DataFrame(schema=_COLUMNS), *found]).unique(maintain_order=True))


def scope_of(catalog: Catalog, targets: list[str]) -> Scope:
    """A bare name such as example.org is a whole site. With a scheme or a path, it is one page."""
    wanted, ids = Takedowns(), set()
    for target in (target.strip() for target in targets):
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


def with_duplicates(catalog: Catalog, scope: Scope) -> Scope:
    """Widened to the other members of each document's cluster."""
    pairs = [
        shard.read("doc_id", "duplicate_of").drop_nulls()
        for _, shard in every_shard(catalog.home, DEDUPLICATED)
    ]
    if not pairs:
        return scope
    copies, own = pl.concat(pairs), set(scope.ids)
    survivors = own | set(copies.filter(pl.col("doc_id").is_in(own))["duplicate_of"])
    others = survivors | set(copies.filter(pl.col("duplicate_of").is_in(survivors))["doc_id"])
    wanted = scope.wanted.model_copy(deep=True)
    _add_documents(catalog, wanted, others, by_text=True)
    return _scope(catalog.home, wanted)


def consequences(catalog: Catalog, scope: Scope) -> dict[str, Any]:
    home, ids, crawls = catalog.home, scope.ids, set(scope.documents["crawl"])
    derived = [shard.read("doc_id", "parent_id", "reason") for _, shard in every_shard(home, *DERIVED)]
    own = pl.col("parent_id").is_in(ids) & pl.col("reason").is_null()
    uses = uses_of(catalog, ids) if ids else []
    return {
        "derived": len({doc_id for frame in derived for doc_id in frame.filter(own)["doc_id"]}),
        "mixes": sorted({use["mix"] for use in uses}),
        "checkpoints": sorted({checkpoint for use in uses for checkpoint in use["checkpoints"]}),
        "exports": sorted({export["path"] for export in exports_of(home) if crawls & set(export["sources"])}),
    }


def carry_out(catalog: Catalog, wanted: Takedowns) -> bool:
    """Whether it is finished. If not, the run that is at work finishes it."""
    with catalog.home.lock(LOCK):
        known = Takedowns.read(catalog.home)
        known.urls, known.domains = known.urls | wanted.urls, known.domains | wanted.domains
        known.texts, known.finished = known.texts | wanted.texts, False
        known.write(catalog.home)
    finished = finish_takedowns(catalog.home)
    catalog.reload()
    for source in catalog.sources:
        if catalog.find(DECONTAMINATED, source):
            Builder(catalog).make(EXCLUSIONS, source)
    return finished
