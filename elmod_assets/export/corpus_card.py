"""The card of an exported corpus. Its counts are those of the rows that were written."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import polars as pl

from elmod_assets.export.cards import render
from elmod_assets.export.data_card import describe_source, first_and_last_day, top_domains, words_by_domain
from elmod_assets.export.slices import SCHEMA
from elmod_assets.store.stage import Catalog
from elmod_assets.text.lines import count_words


@dataclass
class Written:
    """The counts of what an export has written."""

    documents: Counter[str] = field(default_factory=Counter)  # by source
    words: Counter[str] = field(default_factory=Counter)  # by source
    domains: Counter[str] = field(default_factory=Counter)  # words by domain
    days: set[tuple[str, str]] = field(default_factory=set)  # pairs of a source and a day

    def count(self, source: str, batch: pl.DataFrame) -> None:
        batch = batch.with_columns(words=count_words(batch["text"]).cast(pl.Int64))
        self.documents[source] += batch.height
        self.words[source] += int(batch["words"].sum())
        self.domains.update(words_by_domain(batch))
        self.days.update((source, day) for day in first_and_last_day(batch["date"]))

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
            describe_source(catalog, source, [day for name, day in written.days if name == source])
            | {"documents": written.documents[source], "words": written.words[source]}
            for source in sources
        ],
        "documents": written.documents.total(),
        "words": written.words.total(),
        "domains": top_domains(written.domains),
        "all_domains": len(written.domains),
        "features": {name: "float64" if dtype.is_float() else "string" for name, dtype in SCHEMA.items()},
        "kind": kind,
        "min_score": min_score,
        "score_signal": catalog.recipe.quality.signal,
    }
    (folder / "README.md").write_text(render("corpus_card", facts), encoding="utf-8")
