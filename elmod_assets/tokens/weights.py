"""How often each document of `german` is seen, relative to the others."""

import numpy as np
import polars as pl

from elmod_assets.quality.scores import BUCKET
from elmod_assets.recipe.learning import Mix
from elmod_assets.recipe.settings import GERMAN
from elmod_assets.store.manifest import Manifest

_CURVE_STEPS = 20  # documents are drawn in groups of equal weight, so the curve is read at this many points


def cluster_sizes(deduplicated: list[Manifest]) -> pl.DataFrame:
    """A row for each survivor that has copies in these outputs. Its `cluster_size` counts itself too."""
    shards = (shard for manifest in deduplicated for shard in manifest.shards())
    survivors = [shard.read("duplicate_of").drop_nulls() for shard in shards]
    copies = pl.concat([pl.DataFrame(schema={"duplicate_of": pl.String}), *survivors])
    return copies.group_by(doc_id="duplicate_of").agg(cluster_size=pl.len() + 1)


def _cluster_weights(documents: pl.DataFrame, clusters: pl.DataFrame, steps: dict[int, float]) -> np.ndarray:
    sizes = documents.select("doc_id").join(clusters, "doc_id", "left", maintain_order="left")["cluster_size"]
    starts, weights = zip(*sorted(({1: 1.0} | steps).items()), strict=True)
    return np.array(weights)[np.searchsorted(starts, sizes.fill_null(1).to_numpy(), "right") - 1]


def _curve_weights(documents: pl.DataFrame, curve: dict[int, float]) -> np.ndarray:
    """A percentile is one of tokens. Documents with the same score share the middle of their range."""
    _, ranks = np.unique(documents["fwe_de"].to_numpy(), return_inverse=True)
    tokens = np.bincount(ranks, documents["tokens"].to_numpy())
    share_below = (tokens.cumsum() - tokens / 2) / tokens.sum()
    percentiles = (np.floor(share_below * _CURVE_STEPS) + 0.5) * 100 / _CURVE_STEPS
    points, weights = zip(*sorted(curve.items()), strict=True)
    return np.interp(percentiles, points, weights)[ranks]


def _repeats(documents: pl.DataFrame, clusters: pl.DataFrame, mix: Mix) -> np.ndarray:
    """Capped at `max_epochs`, or one much-copied page would leave room for only a part of all the others."""
    repeats = np.ones(documents.height)
    if mix.cluster_weights:
        repeats *= _cluster_weights(documents, clusters, mix.cluster_weights)
    if mix.score_curve:
        repeats *= _curve_weights(documents, mix.score_curve)
    return np.minimum(repeats, mix.max_epochs)


def with_weights(documents: pl.DataFrame, clusters: pl.DataFrame, mix: Mix) -> pl.DataFrame:
    is_german = (documents["source"] == GERMAN).to_numpy()
    german = documents.select("doc_id", "tokens", "fwe_de", "topic").filter(is_german)
    by_bucket, by_topic = (
        names.replace_strict(weights, default=1.0, return_dtype=pl.Float64)
        for names, weights in (
            (BUCKET, dict(mix.bucket_weights)),
            (pl.col("topic").cast(pl.String), mix.topic_weights),
        )
    )
    weights = np.ones(documents.height)
    factors = german.with_columns(factor=by_bucket * by_topic)["factor"].to_numpy()
    weights[is_german] = factors * _repeats(german, clusters, mix)
    return documents.with_columns(weight=weights)
