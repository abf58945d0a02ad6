"""Scores that a reader has marked as wrong. The home keeps the id and the right score, and no text."""

import json
from collections.abc import Iterator
from typing import Any

import polars as pl
from pydantic import BaseModel

from elmod_assets.lineage.history import Lookup
from elmod_assets.lineage.withholding import without_taken
from elmod_assets.store.home import Home
from elmod_assets.store.stage import Catalog

Row = dict[str, Any]
SCORES = range(6)
_FILE = "reviews.json"


class Review(BaseModel):
    score: int
    url: str | None  # an id of format 1 can pass to another page


class Reviews(BaseModel):
    documents: dict[str, Review] = {}


def read(home: Home) -> dict[str, Review]:
    return home.read(_FILE, Reviews).documents


def record(home: Home, doc_id: str, review: Review | None) -> None:
    """Stores a document's review as the newest. None deletes it."""
    with home.lock("reviews"):
        documents = dict(read(home))
        documents.pop(doc_id, None)
        if review:
            documents[doc_id] = review
        home.write(_FILE, Reviews(documents=documents))


def listed(catalog: Catalog) -> list[Row]:
    """Returns the reviews, the newest first. `text` is None if the document has left the corpus."""
    reviews = read(catalog.home)
    lookup = Lookup(catalog, list(reviews))
    found = {row["doc_id"]: row for view in ("documents", "corpus") for row in lookup.rows(view)}
    rows = []
    for doc_id, review in reversed(reviews.items()):
        row = found.get(doc_id, {})
        if row.get("url") != review.url:
            row = {}
        text = None
        if row.get("text"):
            text = without_taken(catalog, row["crawl"], pl.Series([row["text"]]))[0].strip() or None
        rows.append(
            {
                "fwe_de": row.get("fwe_de"),
                "doc_id": doc_id,
                "url": review.url,
                "score": review.score,
                "text": text,
            }
        )
    return rows


def labels(catalog: Catalog) -> Iterator[str]:
    """Yields the lines of a JSONL file for `quality.labels`, with the masked text that the scorer saw."""
    for row in listed(catalog):
        if row["text"]:
            label = {name: row[name] for name in ("url", "text", "score")}
            yield json.dumps(label, ensure_ascii=False) + "\n"
