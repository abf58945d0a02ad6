"""The numbers behind the explorer's lists and charts. Of a large crawl, they read a part and say so."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from elmod_assets.crawl.extract import EXTRACTED
from elmod_assets.crawl.urls import host_of
from elmod_assets.curate.corpus import DROPPING
from elmod_assets.curate.filters import FILTERED
from elmod_assets.curate.rules import rules_of
from elmod_assets.lineage.search import Found, scan
from elmod_assets.quality.scores import SCORES
from elmod_assets.store.funnel import PASSED
from elmod_assets.store.manifest import Manifest
from elmod_assets.store.shard import Shard
from elmod_assets.store.stage import Catalog
from elmod_assets.tokens.sources import DERIVED

Row = dict[str, Any]
PAGE = 50
_RECORDS = 300_000
_BINS, _CURVE_POINTS, _DOMAINS = 40, 400, 100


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


@dataclass(frozen=True)
class Reach:
    """Which of a crawl's shards are read."""

    places: list[int]
    files: int

    @classmethod
    def of(cls, extracted: Manifest) -> Reach:
        files = extracted.shard_count
        return cls(list(range(0, files, 1 + extracted.count("records") // _RECORDS)), files)

    def read(self, manifest: Manifest, *columns: str) -> pl.DataFrame:
        return pl.concat(shard.read(*columns) for shard in manifest.shards(self.places))


def _histogram(values: pl.Series, setting: str, threshold: float, below: bool, moved: float | None) -> Row:
    shown = threshold if moved is None else moved
    numbers = values.cast(pl.Float64).to_numpy()
    # The long tail goes into the last bar, or it would squeeze the rest into the first.
    high = (
        max(1.25 * threshold, 1.1 * shown, float(np.quantile(numbers, 0.9)) * 1.2 if len(numbers) else 0) or 1
    )
    high = min(high, 1) if setting.endswith("share") else high
    counts = np.histogram(numbers.clip(0, high), _BINS, (0, high))[0]
    beyond = [int((numbers < t if below else numbers > t).sum()) for t in (threshold, shown)]
    return {
        "signal": values.name,
        "setting": setting,
        "threshold": threshold,
        "shown": int(shown) if values.dtype.is_integer() else shown,
        "below": below,
        "high": high,
        "step": 1 if values.dtype.is_integer() else 10 ** np.floor(np.log10(high / 100)),
        "bars": [{"count": int(n), "height": float(np.sqrt(n / max(1, counts.max())))} for n in counts],
        "beyond_before": beyond[0],
        "beyond": beyond[1],
        "documents": len(numbers),
    }


def histograms(catalog: Catalog, crawl: str, moved: dict[str, float]) -> tuple[list[Row], Reach]:
    reach, filters = Reach.of(catalog.need(EXTRACTED, crawl)), catalog.profile(crawl).filters
    rules = rules_of(filters)
    signals = reach.read(catalog.need(FILTERED, crawl), *dict.fromkeys(rule.signal for rule in rules))
    wanted = [
        (
            signals[r.signal].filter(signals[r.signal].is_finite()),
            r.key(catalog.recipe, crawl),
            r.threshold(filters),
            r.is_minimum,
        )
        for r in rules
        if r.signal in signals.columns
    ]
    if scores := catalog.find(SCORES, crawl):
        wanted.append(
            (reach.read(scores, "fwe_de")["fwe_de"], "mix.min_score", catalog.recipe.mix.min_score, True)
        )
    return [_histogram(*own, moved.get(own[1])) for own in wanted], reach


def domains(catalog: Catalog, crawl: str, at_least: int) -> tuple[list[Row], Reach]:
    """Among pages in the target language, by the share that was dropped."""
    extracted, *later = (manifest for stage in DROPPING if (manifest := catalog.find(stage, crawl)))
    reach = Reach.of(extracted)
    pages = reach.read(extracted, "doc_id", "url", "reason").filter(PASSED)
    for manifest in later:
        pages = pages.update(reach.read(manifest, "doc_id", "reason").drop_nulls(), on="doc_id")
    grouped = pages.group_by(domain=host_of(pl.col("url"))).agg(
        documents=pl.len(), rate=(~PASSED).mean(), reason=pl.col("reason").drop_nulls().mode().sort().first()
    )
    ranked = grouped.drop_nulls("domain").filter(pl.col("documents") >= at_least)
    return ranked.sort("rate", "documents", "domain", descending=[True, True, False]).head(
        _DOMAINS
    ).to_dicts(), reach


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
    """The steps whose loss lies furthest above that of the steps before them."""
    if not rows:
        return []
    around = pl.col("loss").rolling_median(5, min_samples=1).shift().backward_fill().fill_null(pl.col("loss"))
    frame = pl.DataFrame({name: [row[name] for row in rows] for name in ("step", "loss")})
    return (
        frame.with_columns(rise=pl.col("loss") - around)
        .top_k(count, by="rise")
        .sort("rise", descending=True)
        .to_dicts()
    )
