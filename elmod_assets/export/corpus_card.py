"""The card of an exported corpus. Its counts are those of the rows that were written."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import polars as pl

from elmod_assets.crawl.urls import host_of
from elmod_assets.export.cards import render
from elmod_assets.export.data_card import days_of, described, top_domains
from elmod_assets.export.shares import SCHEMA
from elmod_assets.store.stage import Catalog
from elmod_assets.text.lines import count_words


@dataclass
class Written:
    documents: Counter[str] = field(default_factory=Counter)  # by source
    words: Counter[str] = field(default_factory=Counter)  # by source
    domains: Counter[str] = field(default_factory=Counter)  # words
    days: set[tuple[str, str]] = field(default_factory=set)  # each after its source

    def count(self, source: str, batch: pl.DataFrame) -> None:
        batch = batch.with_columns(words=count_words(batch["text"]).cast(pl.Int64))
        self.documents[source] += batch.height
        self.words[source] += int(batch["words"].sum())
        by_domain = batch.group_by(host_of(pl.col("url"))).agg(pl.col("words").sum())
        self.domains.update(dict(by_domain.drop_nulls().rows()))
        self.days.update((source, day) for day in days_of(batch["date"]))

    def __iadd__(self, other: Written) -> Self:
        self.documents.update(other.documents)
        self.words.update(other.words)
        self.domains.update(other.domains)
        self.days |= other.days
        return self


def write_card(
    folder: Path, kind: str, catalog: Catalog, sources: list[str], min_score: float | None, written: Written
) -> None:
    facts = {
        "sources": [
            described(catalog, source, [day for name, day in written.days if name == source])
            | {"documents": written.documents[source], "words": written.words[source]}
            for source in sources
        ],
        "documents": written.documents.total(),
        "words": written.words.total(),
        "domains": top_domains(written.domains),
        "all_domains": len(written.domains),
        "features": {name: "float64" if own.is_float() else "string" for name, own in SCHEMA.items()},
        "kind": kind,
        "min_score": min_score,
        "score_signal": catalog.recipe.quality.signal,
    }
    (folder / "README.md").write_text(render("corpus_card", facts), encoding="utf-8")
