"""Fitting a scorer and a topic model, and measuring them on sites that they have not seen."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
import xxhash
from scipy.sparse import issparse, vstack
from scipy.stats import spearmanr
from sklearn.linear_model import Ridge
from sklearn.metrics import f1_score
from sklearn.utils.class_weight import compute_sample_weight

from elmod_assets.crawl.urls import host_and_path
from elmod_assets.quality.features import features, rarity, weighted
from elmod_assets.quality.linear import Linear, calibrated
from elmod_assets.recipe.learning import Quality

FOLDS = 5
_NOTHING = np.empty(0)


def folds_of(urls: pl.Series) -> np.ndarray:
    """Returns each page's fold. A site's pages are alike, so they share one unless sites are too few."""
    hosts = [host_and_path(url)[0] if url else str(row) for row, url in enumerate(urls)]
    folds = np.array([xxhash.xxh3_64_intdigest(host.encode()) % FOLDS for host in hosts])
    return folds if np.bincount(folds).max() <= len(hosts) / 2 else np.arange(len(hosts)) % FOLDS


def _features(texts: pl.Series, model: str, tokens: int) -> Any:
    parts = [features(texts.slice(at, 4096), model, tokens) for at in range(0, len(texts), 4096)]
    return np.vstack(parts) if model else vstack(parts, "csr")


def _fit(rows: Any, targets: np.ndarray, importance: np.ndarray, alpha: float) -> Linear:
    idf = rarity(rows) if issparse(rows) else _NOTHING
    ridge = Ridge(alpha).fit(weighted(rows, idf) if len(idf) else rows, targets, importance)
    weights = ridge.coef_.reshape(targets.shape[1], -1).T.astype(np.float32)
    return Linear("", 0, idf, weights, np.atleast_1d(ridge.intercept_), _NOTHING, _NOTHING)


def _fit_and_hold_out(
    rows: Any, targets: np.ndarray, importance: np.ndarray, folds: np.ndarray, alpha: float
) -> tuple[Linear, np.ndarray]:
    held_out = np.zeros(targets.shape)
    for fold in np.unique(folds):
        seen = folds != fold
        held_out[~seen] = _fit(rows[seen], targets[seen], importance[seen], alpha).outputs(rows[~seen])
    return _fit(rows, targets, importance, alpha), held_out


def calibration_of(outputs: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Returns quantiles of the outputs, and the scores that give them the labels' distribution.

    Without it, regression shrinks the scores to their mean.
    A whole label k is spread over k up to k + 1, so the share of scores from 2 is that of labels from 2.
    """
    spread = np.sort(labels).astype(float)
    if (labels == labels.round()).all():
        first, after = (np.searchsorted(spread, spread, side) for side in ("left", "right"))
        spread = np.minimum(5, spread + (np.arange(len(spread)) - first + 0.5) / (after - first))
    levels = np.linspace(0, 1, min(len(labels), 1001))
    return np.array([np.quantile(outputs, levels), np.quantile(spread, levels)])


def figures_of(given: np.ndarray, outputs: np.ndarray, scores: np.ndarray) -> dict[str, Any]:
    """Compares labels with held-out outputs and with their calibrated scores."""
    return {
        "labels": len(given),
        "spearman": float(np.nan_to_num(spearmanr(outputs, given)[0])) if np.ptp(given) else 0.0,
        "f1_at_2": float(f1_score(given >= 2, scores >= 2, zero_division=0)),
        "labels_from_2": float(np.mean(given >= 2)),
        "confusion": np.histogram2d(given, scores, bins=np.arange(7))[0].astype(int).tolist(),
    }


def fit_scorer(labels: pl.DataFrame, settings: Quality) -> tuple[Linear, np.ndarray, dict[str, Any]]:
    """Returns the scorer, each label's held-out score, and figures on those."""
    model, given = settings.embedding_model or "", labels["score"].to_numpy()
    rows = _features(labels["text"], model, settings.embedding_tokens)
    linear, outputs = _fit_and_hold_out(
        rows, given[:, None], np.ones(len(given)), folds_of(labels["url"]), settings.ridge_alpha
    )
    calibration = calibration_of(outputs[:, 0], given)
    scores = calibrated(outputs[:, 0], calibration)
    scorer = replace(
        linear, embedding_model=model, embedding_tokens=settings.embedding_tokens, calibration=calibration
    )
    return scorer, scores, figures_of(given, outputs[:, 0], scores)


def fit_topics(labels: pl.DataFrame, settings: Quality) -> tuple[Linear, dict[str, Any]]:
    names, given = np.unique(np.array(labels["topic"].to_list()), return_inverse=True)
    rows, importance = _features(labels["text"], "", 0), compute_sample_weight("balanced", given)
    targets = np.eye(len(names))[given]
    linear, outputs = _fit_and_hold_out(rows, targets, importance, folds_of(labels["url"]), 1.0)
    figures = {
        "topic_accuracy": float(np.mean(outputs.argmax(axis=1) == given)),
        "most_common_topic_share": float(np.bincount(given).max() / len(given)),
    }
    return replace(linear, topics=names), figures
