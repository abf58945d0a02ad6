"""What the corpus browser shows for a query: totals, histograms, and documents with their beginnings."""

from bisect import bisect_right
from itertools import accumulate, groupby
from typing import Any

import polars as pl

from elmod_assets.crawl.extract import EXTRACTED
from elmod_assets.curate.masking.stage import masker_of
from elmod_assets.lineage.explorer.columns import FILTER_WORDS, SCORE, WORDS
from elmod_assets.lineage.explorer.index import BEGINNING, Pages
from elmod_assets.lineage.explorer.query import INPUT_ORDER, Query
from elmod_assets.lineage.sql_text import quoted
from elmod_assets.lineage.withholding import taken_spans
from elmod_assets.quality.scores import TOP_SCORE
from elmod_assets.store.shard import Shard
from elmod_assets.store.stage import Catalog
from elmod_assets.text.spans import apply

Row = dict[str, Any]
_SCORE_STEP, _FEWEST_WORDS = 0.5, 25  # each bar of lengths is twice as wide as the one before


def _bars(groups: pl.DataFrame, name: str, edges: list[float]) -> list[Row]:
    counts = dict(groups.drop_nulls(name).group_by(name).agg(pl.col("documents").sum()).rows())
    uppers: list[float | None] = [*edges[1:], None]
    bars = enumerate(zip(edges, uppers, strict=True))
    return [{"from": a, "below": b, "count": counts.get(n, 0)} for n, (a, b) in bars] if counts else []


def _ranked(groups: pl.DataFrame, name: str) -> list[Row]:
    counts = groups.drop_nulls(name).group_by(name).agg(count=pl.sum("documents"))
    return counts.rename({name: "name"}).sort("count", "name", descending=[True, False]).to_dicts()


def narrow(pages: Pages, query: Query) -> None:
    """Gives `pages` the table `matching`. A threshold's subqueries are run once, and not for each look."""
    kind = "TABLE" if "setting" in query.arguments else "VIEW"
    columns = {
        "reason",
        "topic",
        SCORE,
        WORDS,
        FILTER_WORDS,
        "draw",
        "row",
        "part",
        "part_row",
        *query.measures,
    }
    listed = ", ".join(map(quoted, sorted(columns)))
    pages.execute(f"CREATE TEMPORARY {kind} matching AS SELECT {listed} FROM pages WHERE {query.where}")


def summary(pages: Pages) -> Row:
    steps = int(TOP_SCORE / _SCORE_STEP)
    # Most records never reach the filters, and have nothing but a reason to be grouped by.
    groups = pages.frame(f"""
        SELECT reason, topic, floor({SCORE} / {_SCORE_STEP})::INT AS score,
            if({WORDS} < {_FEWEST_WORDS}, 0, 1 + floor(log2({WORDS} // {_FEWEST_WORDS}))::INT) AS length,
            count(*) AS documents, sum({WORDS})::BIGINT AS words
        FROM matching WHERE {FILTER_WORDS} >= 0 GROUP BY ALL
        UNION ALL BY NAME
        SELECT reason, count(*) AS documents, sum({WORDS})::BIGINT AS words
        FROM matching WHERE {FILTER_WORDS} IS NULL GROUP BY ALL""")
    groups = groups.with_columns(pl.col("score").clip(0, steps - 1))
    lengths = [0, *(_FEWEST_WORDS * 2**n for n in range(max([8, *groups["length"].drop_nulls()])))]
    return {
        "documents": groups["documents"].sum(),
        "words": groups["words"].sum(),
        "scores": _bars(groups, "score", [n * _SCORE_STEP for n in range(steps)]),
        "lengths": _bars(groups, "length", list(lengths)),
        "topics": _ranked(groups, "topic"),
        "reasons": _ranked(groups, "reason"),
    }


def _texts(shard: Shard, rows: list[int]) -> list[str]:
    """Reads only the groups of rows that hold them."""
    with shard.parquet() as file:
        sizes = [file.metadata.row_group(number).num_rows for number in range(file.num_row_groups)]
        starts, found = list(accumulate(sizes, initial=0)), []
        for number, own in groupby(rows, lambda row: bisect_right(starts, row) - 1):
            texts = file.read_row_group(number, ["text"], use_threads=False)["text"]
            found += [texts[row - starts[number]].as_py() or "" for row in own]
    return found


def _add_beginnings(catalog: Catalog, source: str, rows: list[Row]) -> None:
    """Masked, and with the cuts of the corpus."""
    text, found = catalog.need(EXTRACTED, source), []
    for place, own in groupby(rows, lambda row: row["place"]):
        found += _texts(text.shards([place])[0], [row["row"] for row in own])
    texts = pl.Series(found, dtype=pl.String)
    masks, taken = masker_of(catalog, source).spans(texts).to_list(), taken_spans(catalog, source, texts)
    for row, whole, own_masks, own_taken in zip(rows, found, masks, taken, strict=True):
        spans = [(span["start"], span["end"], span["rule"]) for span in (*own_masks, *(row["cuts"] or ()))]
        row["excerpt"] = apply(whole[:BEGINNING], [s for s in (*spans, *own_taken) if s[0] < BEGINNING])


def documents(catalog: Catalog, pages: Pages, query: Query) -> list[Row]:
    # Sorting is quick while it has no strings to compare or to carry along.
    order = "part, row" if query.order == INPUT_ORDER else query.order
    places = pages.frame(f"SELECT part, part_row FROM matching ORDER BY {order} {query.limit}").rows()
    rows = pages.at(places, f"{query.columns}, place, row, cuts")
    with_text = sorted((row for row in rows if row[WORDS]), key=lambda row: (row["part"], row["row"]))
    for source, own in groupby(with_text, lambda row: row["crawl"]):
        _add_beginnings(catalog, source, list(own))
    return rows
