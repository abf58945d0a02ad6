"""Which documents a takedown covers."""

from collections.abc import Container

import polars as pl
import xxhash

from elmod_assets.crawl.identity import is_positional
from elmod_assets.crawl.urls import canonical, covering
from elmod_assets.store.takedowns import Takedowns

TAKEDOWN = "takedown"


def text_hash(text: str) -> str:
    return xxhash.xxh3_128_hexdigest(text.encode())


def covers_url(takedowns: Takedowns, url: str | None) -> bool:
    if not url or not (takedowns.urls or takedowns.domains):
        return False
    return canonical(url) in takedowns.urls or not takedowns.domains.isdisjoint(covering(url))


def cover(takedowns: Takedowns, urls: pl.Series, texts: pl.Series) -> pl.Series:
    found = pl.Series([covers_url(takedowns, url) for url in urls.to_list()], dtype=pl.Boolean)
    if takedowns.texts:
        hashed = [bool(text) and text_hash(text) in takedowns.texts for text in texts]
        found |= pl.Series(hashed, dtype=pl.Boolean)
    return found


def blanked_ids(takedowns: Takedowns, source: str, digests: Container[str] | None = None) -> list[str]:
    """In the source's shards of text with these digests, or in any."""
    shards = takedowns.blanked.get(source, {}).items()
    return sorted(
        {
            doc_id
            for digest, ids in shards
            for doc_id in ids
            if digests is None or digest in digests or not is_positional(doc_id)
        }
    )
