"""The numbers behind the explorer's lists and charts."""

from typing import Any

import polars as pl

from elmod_assets.curate.corpus import DROPPING
from elmod_assets.lineage.explorer.columns import FILTER_WORDS
from elmod_assets.lineage.explorer.index import Pages
from elmod_assets.lineage.search import Found, scan
from elmod_assets.store.shard import Shard
from elmod_assets.store.stage import Catalog
from elmod_assets.tokens.sources import DERIVED

Row = dict[str, Any]
PAGE = 50
_CURVE_POINTS, _DOMAINS = 400, 100
_LOSSES = pl.Schema({"step": pl.Int64, "loss": pl.Float64})
_NOISE_STEPS = 201
# A spike exceeds both: so many times the noise, and this share of the loss.
_SPIKE_NOISES, _SPIKE_SHARE = 7, 0.02


def documents_with(catalog: Catalog, crawl: str, stage: str, reason: str | None, start: int) -> Found:
    """Those that a stage dropped for a reason, or let pass. Counts say which shards have any."""
    manifests = (catalog.find(own, crawl) for own in (*DROPPING, *DERIVED))
    manifest = next((m for m in manifests if m and stage in m.steps), None)
    key = f"dropped:{stage}:{reason}" if reason else f"out:{stage}"
    shards = [(crawl, shard) for shard in (manifest.shards() if manifest else ()) if shard.counts.get(key)]

    def look(_: str, shard: Shard) -> list[Row]:
        own = shard.read("doc_id", "stage", "reason", "decisions").filter(pl.col("reason").eq_missing(reason))
        first = pl.col("decisions").list.first().struct
        return (
            own.select("doc_id", first.field("value", "threshold", "detail"))
            .head(start % 10**9 + PAGE + 1)
            .to_dicts()
        )

    return scan(shards, look, start, PAGE, None)


def domains(pages: Pages, at_least: int) -> list[Row]:
    """Among pages in the target language, by the share that was dropped."""
    return pages.rows(f"""
        SELECT domain, sum(n)::BIGINT AS documents,
            coalesce(sum(n) FILTER (reason IS NOT NULL), 0) / sum(n) AS rate,
            first(reason ORDER BY reason IS NULL, n DESC, reason) AS reason
        FROM (
            SELECT domain, reason, count(*) AS n FROM pages
            WHERE {FILTER_WORDS} >= 0 AND domain IS NOT NULL GROUP BY ALL
        )
        GROUP BY domain HAVING sum(n) >= {min(max(at_least, 1), 10**12)}
        ORDER BY rate DESC, documents DESC, domain LIMIT {_DOMAINS}""")


def loss_curve(rows: list[Row]) -> list[Row]:
    """With x and y from 0 to 1. Of many steps, each point is the worst of its stretch, so a spike shows."""
    size = 1 + len(rows) // _CURVE_POINTS
    points = [max(rows[at : at + size], key=lambda row: row["loss"]) for at in range(0, len(rows), size)]
    low, high = (extreme((point["loss"] for point in points), default=0) for extreme in (min, max))
    return [
        p | {"x": (n + 0.5) / len(points), "y": (p["loss"] - low) / (high - low or 1)}
        for n, p in enumerate(points)
    ]


def spikes(rows: list[Row], count: int = 5) -> list[Row]:
    """The steps whose loss has risen by far more than it usually changes."""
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
