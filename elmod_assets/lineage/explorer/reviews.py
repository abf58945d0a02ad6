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
    """None takes the mark back."""
    with home.lock("reviews"):
        documents = {other: own for other, own in read(home).items() if other != doc_id}
        home.write(_FILE, Reviews(documents=documents | ({doc_id: review} if review else {})))


def listed(catalog: Catalog) -> list[Row]:
    """The newest first. One whose document has left the corpus has no `text`."""
    reviews = read(catalog.home)
    lookup = Lookup(catalog, list(reviews))
    found = {row["doc_id"]: row for view in ("documents", "corpus") for row in lookup.rows(view)}
    rows = []
    for doc_id, review in reversed(reviews.items()):
        row = found[doc_id] if doc_id in found and found[doc_id]["url"] == review.url else {}
        text = row.get("text") and without_taken(catalog, row["crawl"], pl.Series([row["text"]]))[0].strip()
        own = {"doc_id": doc_id, "url": review.url, "score": review.score, "text": text or None}
        rows.append({"fwe_de": row.get("fwe_de")} | own)
    return rows


def labels(catalog: Catalog) -> Iterator[str]:
    """Lines of the JSONL that `quality.labels` reads. The text is the masked one that the scorer saw."""
    for row in listed(catalog):
        if row["text"]:
            yield (
                json.dumps({name: row[name] for name in ("url", "text", "score")}, ensure_ascii=False) + "\n"
            )
