"""The numbers behind the explorer's lists and charts."""

from typing import Any

import polars as pl

from elmod_assets.curate.corpus import DROPPING
from elmod_assets.lineage.explorer.columns import REACHED_FILTERS
from elmod_assets.lineage.explorer.index import Pages
from elmod_assets.lineage.search import SHARD_STRIDE, Found, scan
from elmod_assets.store.shard import Shard
from elmod_assets.store.stage import Catalog
from elmod_assets.tokens.sources import DERIVED

Row = dict[str, Any]
PAGE = 50
_CURVE_POINTS = 400
_TOP_DOMAINS = 100
_LOSSES = pl.Schema({"step": pl.Int64, "loss": pl.Float64})
_NOISE_STEPS = 201
# A spike is a rise of more than both: so many times the noise, and this share of the loss.
_SPIKE_NOISES = 7
_SPIKE_SHARE = 0.02


def documents_with(catalog: Catalog, crawl: str, stage: str, reason: str | None, start: int) -> Found:
    """Returns a page of the documents that a stage dropped for a reason, or let pass if there is none."""
    manifests = filter(None, (catalog.find(candidate, crawl) for candidate in (*DROPPING, *DERIVED)))
    manifest = next((manifest for manifest in manifests if stage in manifest.steps), None)
    if not manifest:
        return Found()
    key = f"dropped:{stage}:{reason}" if reason else f"out:{stage}"
    shards = [(crawl, shard) for shard in manifest.shards() if shard.counts.get(key)]
    most_rows = start % SHARD_STRIDE + PAGE + 1  # those to skip, a page, and one to show that there are more

    def look(_: str, shard: Shard) -> list[Row]:
        rows = shard.read("doc_id", "stage", "reason", "decisions").filter(
            pl.col("reason").eq_missing(reason)
        )
        first_decision = pl.col("decisions").list.first().struct
        return (
            rows.head(most_rows)
            .select("doc_id", first_decision.field("value", "threshold", "detail"))
            .to_dicts()
        )

    return scan(shards, look, start, PAGE, None)


def domains(pages: Pages, at_least: int) -> list[Row]:
    """Returns the domains that lose the largest share of their pages in the target language."""
    return pages.rows(f"""
        SELECT domain, sum(n)::BIGINT AS documents,
            coalesce(sum(n) FILTER (reason IS NOT NULL), 0) / sum(n) AS rate,
            first(reason ORDER BY reason IS NULL, n DESC, reason) AS reason
        FROM (
            SELECT domain, reason, count(*) AS n FROM pages
            WHERE {REACHED_FILTERS} AND domain IS NOT NULL GROUP BY ALL
        )
        GROUP BY domain HAVING sum(n) >= {min(max(at_least, 1), 10**12)}
        ORDER BY rate DESC, documents DESC, domain LIMIT {_TOP_DOMAINS}""")


def loss_curve(rows: list[Row]) -> list[Row]:
    """Returns the rows to draw, with x and y from 0 to 1.

    In a long run each point is the worst of several steps, so that a spike shows.
    """
    size = 1 + len(rows) // _CURVE_POINTS
    points = [max(rows[at : at + size], key=lambda row: row["loss"]) for at in range(0, len(rows), size)]
    losses = [point["loss"] for point in points]
    low = min(losses, default=0)
    span = max(losses, default=0) - low or 1
    return [
        point | {"x": (number + 0.5) / len(points), "y": (point["loss"] - low) / span}
        for number, point in enumerate(points)
    ]


def spikes(rows: list[Row], count: int = 5) -> list[Row]:
    """Returns the steps whose loss has risen by far more than it usually changes, the worst first."""
    frame = pl.DataFrame([(row["step"], row["loss"]) for row in rows], _LOSSES, orient="row")
    loss = pl.col("loss")
    before = loss.rolling_median(5, min_samples=1).shift()
    # For normal noise, the median change from one step to the next is about one standard deviation.
    noise = loss.diff().abs().rolling_median(_NOISE_STEPS, min_samples=10, center=True)
    found = frame.with_columns(rise=loss - before, noise=noise).filter(
        pl.col("rise") > pl.max_horizontal(_SPIKE_NOISES * pl.col("noise"), _SPIKE_SHARE * loss),
        pl.col("noise").is_not_null(),
    )
    return found.sort("rise", descending=True).head(count).to_dicts()
