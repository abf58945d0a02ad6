"""A boosted model that guesses a translation's quality from its text and its length ratio alone."""

import random
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from elmod_assets.recipe.language import Language
from elmod_assets.synthetic.checks import loop_shares
from elmod_assets.text.normalize import language_of
from elmod_assets.text.words import Words

_DAMAGED_SHARE = 0.02  # of the labels, for each kind of damage


def features(texts: pl.Series, ratios: pl.Series, target: Language, source: Language) -> np.ndarray:
    """Returns a row for each text. It averages over lines, so a model of sentences can score documents."""
    lines = pl.DataFrame({"line": texts.str.split("\n")}).with_row_index("doc").explode("line")
    lines = lines.filter((pl.col("line").str.strip_chars() != "") | pl.col("doc").is_first_distinct())
    words, line = Words.of(lines["line"]), pl.col("line")
    count, size = np.maximum(1, words.lengths), line.str.len_chars().clip(1)
    own, foreign = (Words.of(language.filters.document.stop_words).hashes for language in (target, source))
    distinct = np.bincount(
        pl.DataFrame({"line": words.owners, "word": words.hashes}).unique()["line"], minlength=lines.height
    )
    shapes = {
        "digits": r"\d",
        "capitals": r"\p{Lu}",
        "commas": ",",
        "marks": r"[^\w\s]",
        "quotes": r'["„“()]',
    }
    measured = lines.select(
        "doc",
        *((line.str.count_matches(pattern) / size).alias(name) for name, pattern in shapes.items()),
        size=size,
        word_length=size / pl.Series(count),
        ends_well=line.str.contains(r'[.!?:]["“)]?\s*$').cast(pl.Float64),
        own_stop_words=words.count(np.unique(own)) / count,
        foreign_stop_words=words.count(np.setdiff1d(foreign, own)) / count,
        distinct_words=distinct / count,
        in_language=pl.Series([float(language_of(text) == target.code) for text in lines["line"]]),
    )
    means = measured.group_by("doc", maintain_order=True).agg(
        pl.exclude("doc").dot("size") / pl.col("size").sum()
    )
    return (
        means.drop("doc")
        .with_columns(ratios.fill_null(0).alias("ratio"), loops=loop_shares(texts))
        .to_numpy()
        .astype(np.float32)
    )


def ratios_of(labels: pl.DataFrame) -> pl.Series:
    return labels["translation"].str.len_chars() / labels["original"].str.len_chars().clip(1)


def damaged(original: str, translation: str) -> dict[str, str]:
    words = translation.split()
    half = max(1, len(words) // 2)
    return {
        "truncated": " ".join(words[:half]),
        "looping": " ".join(words[:half] + words[:half][-4:] * half),
        "untranslated": original,
    }


def _with_damage(labels: pl.DataFrame) -> pl.DataFrame:
    """Adds damaged copies with a score of 0, since people and COMET see mostly sound translations."""
    rows = random.Random(0).sample(
        labels.rows(), max(min(labels.height, 10), int(_DAMAGED_SHARE * labels.height))
    )
    added = [
        (original, text, 0.0)
        for original, translation, _ in rows
        for text in damaged(original, translation).values()
    ]
    return pl.concat([labels, pl.DataFrame(added, labels.schema, orient="row")])


@dataclass(frozen=True)
class Proxy:
    """Boosted regression trees as plain arrays, with a row for each tree and a column for each node."""

    base: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    children_left: np.ndarray  # negative for a leaf
    children_right: np.ndarray
    value: np.ndarray

    @classmethod
    def fit(cls, labels: pl.DataFrame, target: Language, source: Language) -> Self:
        """`labels` has `original`, `translation` and `score`."""
        from sklearn.ensemble import GradientBoostingRegressor

        labels = _with_damage(labels)
        boosted = GradientBoostingRegressor(
            n_estimators=200,
            learning_rate=0.04,
            max_depth=4,
            min_samples_leaf=5,
            subsample=0.7,
            random_state=0,
        )
        boosted.fit(
            features(labels["translation"], ratios_of(labels), target, source), labels["score"].to_numpy()
        )
        trees = [estimator.tree_ for estimator in boosted.estimators_[:, 0]]
        nodes = max(tree.node_count for tree in trees)
        arrays = {
            name: np.array([np.resize(getattr(tree, name), nodes) for tree in trees])
            for name in ("feature", "threshold", "children_left", "children_right", "value")
        }
        return cls(
            np.array(labels["score"].mean()), **arrays | {"value": boosted.learning_rate * arrays["value"]}
        )

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path, allow_pickle=False) as stored:
            return cls(**stored)

    def save(self, path: Path) -> None:
        np.savez_compressed(path, **vars(self))

    def predict(self, rows: np.ndarray) -> np.ndarray:
        """Walks all rows down all trees at once. `nodes` has each row's present node in each tree."""
        trees, row_numbers = np.arange(len(self.value)), np.arange(len(rows))[:, None]
        nodes = np.zeros((len(rows), len(trees)), np.int64)
        while (is_inner := self.children_left[trees, nodes] >= 0).any():
            goes_left = rows[row_numbers, self.feature[trees, nodes]] <= self.threshold[trees, nodes]
            children = np.where(
                goes_left, self.children_left[trees, nodes], self.children_right[trees, nodes]
            )
            nodes = np.where(is_inner, children, nodes)
        return (self.base + self.value[trees, nodes].sum(axis=1)).clip(0, 1)
