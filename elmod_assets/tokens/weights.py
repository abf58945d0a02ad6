"""How often each document of `german` is seen, relative to the others."""

import numpy as np
import polars as pl

from elmod_assets.quality.scores import BUCKET
from elmod_assets.recipe.learning import Mix
from elmod_assets.recipe.settings import GERMAN

_CURVE_STEPS = 20  # documents are drawn in groups of equal weight, so the curve is read at this many points


def subject_weight(mix: Mix) -> pl.Expr:
    """The product of a document's weights for its bucket and its topic."""
    weight = pl.lit(1.0)
    for name, weights in ((BUCKET, dict(mix.bucket_weights)), (pl.col("topic"), mix.topic_weights)):
        if weights:
            weight *= name.replace_strict(weights, default=1.0, return_dtype=pl.Float64)
    return weight


def cluster_weight(size: pl.Expr, mix: Mix) -> pl.Expr:
    weight = pl.lit(1.0)
    for least_size, own in sorted(mix.cluster_weights.items()):
        weight = pl.when(size >= least_size).then(float(own)).otherwise(weight)
    return weight


def _curve_weights(runs: pl.DataFrame, curve: dict[int, float]) -> np.ndarray:
    """A percentile is one of tokens. Runs with the same score share the middle of their range."""
    _, ranks = np.unique(runs["fwe_de"].to_numpy(), return_inverse=True)
    tokens = np.bincount(ranks, runs["tokens"].to_numpy())
    share_below = (tokens.cumsum() - tokens / 2) / tokens.sum()
    percentiles = (np.floor(share_below * _CURVE_STEPS) + 0.5) * 100 / _CURVE_STEPS
    points, weights = zip(*sorted(curve.items()), strict=True)
    return np.interp(percentiles, points, weights)[ranks]


def with_weights(runs: pl.DataFrame, mix: Mix) -> pl.DataFrame:
    """Adds each run's `weight`."""
    repeats, is_german = runs["cluster_weight"].to_numpy(writable=True), runs["source"] == GERMAN
    if mix.score_curve:
        german = runs.select("fwe_de", "tokens").filter(is_german)
        repeats[is_german.to_numpy()] *= _curve_weights(german, mix.score_curve)
    # Without the cap, one much-copied page would leave room for only a part of all the others.
    return runs.with_columns(weight=runs["subject_weight"] * np.minimum(repeats, mix.max_epochs))
