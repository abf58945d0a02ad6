"""The stage that makes a page quick to find: by its URL, and for a takedown by its site or its text too."""

from collections.abc import Iterator

import polars as pl

from elmod_assets.crawl.extract import EXTRACTED
from elmod_assets.crawl.takedowns import text_hash
from elmod_assets.crawl.urls import host_and_path
from elmod_assets.store.index import Index, hashed
from elmod_assets.store.shard import Shard
from elmod_assets.store.takedowns import Takedowns


def _site(host: str) -> str:
    """The entry that a domain shares with all its subdomains."""
    return "site " + ".".join(host.split(".")[-2:])


def _terms(shard: Shard) -> Iterator[tuple[int, str]]:
    """A takedown needs only the shard, so each site is there once, and only if it has text."""
    rows = (row for batch in shard.batches("url", "text") for row in batch.iter_rows())
    sites = set()
    for number, (url, text) in enumerate(rows):
        if text:
            yield number, f"text {text_hash(text)}"
        if url is not None:
            host, path = host_and_path(url)
            yield number, host + path
            if text is not None and (site := _site(host)) not in sites:
                sites.add(site)
                yield number, site


def _entries(shard: Shard) -> pl.DataFrame:
    return hashed(_terms(shard))


def terms_of_document(url: str | None, hash_of_text: str) -> list[str]:
    """Returns the terms by which a takedown may look for it."""
    terms = [f"text {hash_of_text}"]
    if url is not None:
        host, path = host_and_path(url)
        terms += [host + path, _site(host)]
    return terms


def terms_of(takedowns: Takedowns) -> set[str]:
    """What to look up, to find every shard with a text that they cover."""
    return takedowns.urls | set(map(_site, takedowns.domains)) | {f"text {own}" for own in takedowns.texts}


PAGES = Index("url_index", 2, EXTRACTED, _entries, rows="records")
URL_INDEX = PAGES.stage
