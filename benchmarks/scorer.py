"""Measures the scorer and the topic model on a file of labels, with sites held apart.

python benchmarks/scorer.py LABELS [--embedding MODEL] [--write-topics]
"""

import argparse
import time

import numpy as np
import polars as pl
from scipy.stats import spearmanr
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline

from elmod_assets.crawl.locations import Opener
from elmod_assets.curate.masking.masker import Masker
from elmod_assets.quality.fit import FOLDS, fit_scorer, fit_topics, folds_of
from elmod_assets.quality.labels import SCHEMA, read_labels
from elmod_assets.quality.scorer import STARTER
from elmod_assets.recipe.curation import Masking
from elmod_assets.recipe.language import load_language
from elmod_assets.recipe.learning import Quality
from elmod_assets.store.files import read_json, write_json


def measure(labels: pl.DataFrame, folds: np.ndarray) -> None:
    """Each fold is scored by a scorer that was fitted and calibrated without it."""
    scores, seconds = np.zeros(labels.height), 0.0
    for fold in range(FOLDS):
        scorer = fit_scorer(labels.filter(folds != fold), Quality())[0]
        started = time.process_time()
        scores[folds == fold] = scorer.predict(labels["text"].filter(folds == fold))
        seconds += time.process_time() - started
    print(
        f"lexical: Spearman {spearmanr(scores, labels['score'])[0]:.3f}, {np.mean(scores >= 2):.1%} from 2, "
        f"{1000 * seconds / labels.height:.2f} ms of CPU a document"
    )


def measure_embedding(labels: pl.DataFrame, model: str) -> None:
    """On the same folds. The texts are embedded once, so the calibration is not held out."""
    scorer, _, figures = fit_scorer(labels, Quality(embedding_model=model, embedding_tokens=128))
    started = time.process_time()
    scorer.predict(labels["text"].head(50))
    print(
        f"{model}: Spearman {figures['spearman']:.3f}, {20 * (time.process_time() - started):.0f} ms "
        "of CPU a document"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels")
    parser.add_argument("--embedding")
    parser.add_argument("--write-topics", action="store_true")
    arguments = parser.parse_args()
    labels = pl.DataFrame(list(read_labels(arguments.labels, Opener())), SCHEMA, orient="row")
    labels = labels.with_columns(
        text=Masker.of(load_language("de"), Masking().entities).masked(labels["text"])
    )
    folds, given = folds_of(labels["url"]), labels["score"].to_numpy()
    print(f"{labels.height} labels, {np.mean(given >= 2):.1%} from 2")
    for sublinear in (False, True):
        plain = make_pipeline(TfidfVectorizer(sublinear_tf=sublinear), Ridge())
        predicted = cross_val_predict(plain, labels["text"].to_list(), given, cv=PredefinedSplit(folds))
        print(f"scikit-learn's TF-IDF and ridge, {sublinear=}: Spearman {spearmanr(predicted, given)[0]:.3f}")
    measure(labels, folds)
    if arguments.embedding:
        measure_embedding(labels, arguments.embedding)
    topics, figures = fit_topics(labels.drop_nulls("topic"), Quality())
    print(figures)
    if arguments.write_topics:
        topics.save(STARTER / "topics.npz")
        write_json(STARTER / "figures.json", read_json(STARTER / "figures.json") | figures)


if __name__ == "__main__":
    main()
