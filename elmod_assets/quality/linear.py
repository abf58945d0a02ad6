"""A linear model over a text's features: the scorer, or the topic model. Stored as plain arrays."""

from dataclasses import dataclass, fields
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from elmod_assets.quality.features import features, weighted
from elmod_assets.text.traits import weighted_traits


@dataclass(frozen=True)
class Linear:
    embedding_model: str  # empty for word counts
    embedding_tokens: int
    idf: np.ndarray  # empty for embeddings and traits
    weights: np.ndarray  # a column for each output
    bias: np.ndarray
    topics: np.ndarray  # the outputs' names; empty for a scorer
    calibration: np.ndarray  # a row of outputs, and a row of the scores that they stand for
    reads_traits: bool = False  # in place of word counts, as the starter scorer does

    def outputs(self, rows: Any) -> np.ndarray:
        return (weighted(rows, self.idf) if len(self.idf) else rows) @ self.weights + self.bias

    def predict(self, texts: pl.Series) -> pl.Series:
        if self.reads_traits:
            outputs = weighted_traits(texts, self.weights[:, 0])[:, None] + self.bias
        else:
            outputs = self.outputs(features(texts, self.embedding_model, self.embedding_tokens))
        if len(self.topics):
            return pl.Series("topic", self.topics[outputs.argmax(axis=1)])
        return pl.Series("fwe_de", calibrated(outputs[:, 0], self.calibration))

    def save(self, path: Path) -> None:
        halved = {name: getattr(self, name).astype(np.float16) for name in ("idf", "weights")}
        np.savez_compressed(path, **vars(self) | halved)


def calibrated(outputs: np.ndarray, calibration: np.ndarray) -> np.ndarray:
    """Returns the outputs' scores, rounded down so that one shown as 2.0 is not below a threshold of 2."""
    return np.floor(100 * np.interp(outputs, *calibration) + 1e-6) / 100


@lru_cache(2)
def load(path: Path) -> Linear:
    with np.load(path, allow_pickle=False) as stored:
        parts = {field.name: stored[field.name] for field in fields(Linear) if field.name in stored}
    widened = {name: parts[name].astype(np.float32) for name in ("idf", "weights")}
    single = {name: array.item() for name, array in parts.items() if array.ndim == 0}
    return Linear(**parts | widened | single)
