"""What the corpus browser shows for a query: totals, histograms, and documents with their beginnings."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, groupby
from typing import Any

import polars as pl

from elmod_assets.crawl.extract import EXTRACTED
from elmod_assets.curate.masking.stage import masker_of
from elmod_assets.lineage.explorer.columns import FILTER_WORDS, SCORE, WORDS
from elmod_assets.lineage.explorer.index import BEGINNING, Pages
from elmod_assets.lineage.explorer.query import INPUT_ORDER, Query
from elmod_assets.lineage.explorer.scales import bars
from elmod_assets.lineage.sql_text import quoted
from elmod_assets.lineage.withholding import as_spans, taken_spans
from elmod_assets.quality.scores import TOP_SCORE
from elmod_assets.store.shard import Shard
from elmod_assets.store.stage import Catalog
from elmod_assets.text.spans import apply

Row = dict[str, Any]
_SCORE_STEP = 0.5  # the width of a bar of scores
_FEWEST_WORDS = 25  # where the first bar of lengths ends; the later edges double
_FEWEST_DOUBLINGS = 8
_MATCHING_COLUMNS = {"reason", "topic", SCORE, WORDS, FILTER_WORDS, "draw", "row", "part", "part_row"}


def _histogram(groups: pl.DataFrame, column: str, edges: Sequence[float]) -> list[Row]:
    """Returns a bar for each lower edge, or none without documents. `column` has the bars' numbers."""
    counts = dict(groups.drop_nulls(column).group_by(column).agg(pl.sum("documents")).rows())
    if not counts:
        return []
    return bars(edges, [counts.get(number, 0) for number in range(len(edges))])


def _ranked(groups: pl.DataFrame, column: str) -> list[Row]:
    """Returns each value of the column with its count of documents, the commonest first."""
    counts = groups.drop_nulls(column).group_by(column).agg(count=pl.sum("documents"))
    return counts.rename({column: "name"}).sort("count", "name", descending=[True, False]).to_dicts()


def narrow(pages: Pages, query: Query) -> None:
    """Creates `matching`, with the rows that the query picks. `summary` and `documents` read it."""
    # A threshold's condition has subqueries. In a table they are run once, and not for each reading.
    kind = "TABLE" if "setting" in query.arguments else "VIEW"
    columns = ", ".join(map(quoted, sorted({*_MATCHING_COLUMNS, *query.measures})))
    pages.execute(f"CREATE TEMPORARY {kind} matching AS SELECT {columns} FROM pages WHERE {query.where}")


def summary(pages: Pages) -> Row:
    """Returns the totals and the histograms of the matching documents."""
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
    doublings = max([_FEWEST_DOUBLINGS, *groups["length"].drop_nulls()])
    lengths = [0, *(_FEWEST_WORDS * 2**n for n in range(doublings))]
    return {
        "documents": groups["documents"].sum(),
        "words": groups["words"].sum(),
        "scores": _histogram(groups, "score", [n * _SCORE_STEP for n in range(steps)]),
        "lengths": _histogram(groups, "length", lengths),
        "topics": _ranked(groups, "topic"),
        "reasons": _ranked(groups, "reason"),
    }


def _texts(shard: Shard, rows: list[int]) -> list[str]:
    """Returns the texts in these rows of the shard. It reads only the row groups that hold them."""
    found = []
    with shard.parquet() as file:
        sizes = [file.metadata.row_group(number).num_rows for number in range(file.num_row_groups)]
        starts = list(accumulate(sizes, initial=0))
        for number, in_group in groupby(rows, lambda row: bisect_right(starts, row) - 1):
            texts = file.read_row_group(number, ["text"], use_threads=False)["text"]
            found += [texts[row - starts[number]].as_py() or "" for row in in_group]
    return found


def _add_excerpts(catalog: Catalog, source: str, rows: list[Row]) -> None:
    """Gives each row the beginning of its text as `excerpt`, masked and cut as in the corpus."""
    extracted = catalog.need(EXTRACTED, source)
    texts = []
    for place, in_shard in groupby(rows, lambda row: row["place"]):
        texts += _texts(extracted.shards([place])[0], [row["row"] for row in in_shard])
    series = pl.Series(texts, dtype=pl.String)
    all_masks = masker_of(catalog, source).spans(series).to_list()
    all_taken = taken_spans(catalog, source, series)
    for row, text, masks, taken in zip(rows, texts, all_masks, all_taken, strict=True):
        spans = as_spans(masks) + as_spans(row["cuts"] or ()) + taken
        early = [(start, end, rule) for start, end, rule in spans if start < BEGINNING]
        row["excerpt"] = apply(text[:BEGINNING], early)


def documents(catalog: Catalog, pages: Pages, query: Query) -> list[Row]:
    """Returns the query's page of the matching documents, with an excerpt for each that has text."""
    # Sorting is quick while it has no strings to compare or to carry along.
    order = "part, row" if query.order == INPUT_ORDER else query.order
    places = pages.frame(f"SELECT part, part_row FROM matching ORDER BY {order} {query.limit}").rows()
    rows = pages.at(places, f"{query.columns}, place, row, cuts")
    with_text = sorted((row for row in rows if row[WORDS]), key=lambda row: (row["part"], row["row"]))
    for source, of_source in groupby(with_text, lambda row: row["crawl"]):
        _add_excerpts(catalog, source, list(of_source))
    return rows
