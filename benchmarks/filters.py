"""What share of each kind of page passes extraction and the filters.

    python -m benchmarks.filters DATA

DATA is as for `benchmarks.extraction`, with `lists/` and `labels/` besides. Each page is extracted by a model
that was not fitted on its site. No blocklist applies.
"""

import argparse
import tempfile
from pathlib import Path

import polars as pl

from benchmarks.extraction import cross_validated, examples_in, rows_of
from elmod_assets.cli.terminal import show_table
from elmod_assets.crawl.documents import to_documents
from elmod_assets.crawl.record import Record
from elmod_assets.curate.rules import RULES
from elmod_assets.curate.signals import measure
from elmod_assets.recipe.language import load_language


def reasons(texts: list[str], code: str, profanity: list[str], but: str = "") -> pl.Series:
    """Returns why a corpus in this language drops each text, or null. The rule `but` is skipped."""
    language = load_language(code)
    documents = to_documents([Record(0, text=text) for text in texts], language)
    signals = measure(documents["text"].fill_null(""), language.filters, profanity)
    fired = (
        pl.when(rule.fires(language.filters)).then(pl.lit(rule.name)) for rule in RULES if rule.name != but
    )
    return signals.select(pl.coalesce(pl.lit(documents["reason"]), *fired)).to_series()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    profanity = [entry for file in data.glob("lists/ldnoobw/??") for entry in file.read_text().splitlines()]
    examples = examples_in(data)
    with tempfile.TemporaryDirectory() as scratch:
        texts, _ = cross_validated(examples, Path(scratch))
    kinds: dict[str, list[str]] = {}
    for example, text in zip(examples, texts, strict=True):
        for row in rows_of(example):
            kinds.setdefault(row, []).append(text)
    del kinds["Forums"], kinds["Articles"]  # of mixed languages
    kinds["Near German"] = pl.read_ndjson(data / "labels" / "near_german.jsonl.gz")["text"].to_list()
    table = []
    for kind, own in sorted(kinds.items()):
        found = reasons(own, "de" if "German" in kind else "en", profanity)
        commonest = found.drop_nulls().value_counts(sort=True).head(3).rows()
        dropped = ", ".join(f"{reason} {count}" for reason, count in commonest)
        table.append(
            {"kind": kind, "pages": len(own), "kept": f"{found.is_null().mean():.0%}", "dropped as": dropped}
        )
    show_table(table, "Pages that pass the filters")


if __name__ == "__main__":
    main()
