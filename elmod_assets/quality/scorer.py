"""The stage that fits the scorer and the topic model, or takes the starter ones."""

import math
import shutil
from functools import partial
from pathlib import Path

import polars as pl

from elmod_assets.errors import ElmodError
from elmod_assets.quality.held_out import keys_of
from elmod_assets.quality.labels import LABELS, pool_for_labels
from elmod_assets.recipe.learning import Quality
from elmod_assets.store.files import read_json, write_json
from elmod_assets.store.job import Job
from elmod_assets.store.manifest import Check
from elmod_assets.store.stage import Catalog, Facts, Output, Stage

STARTER = Path(__file__).parent / "starter"
STARTER_LANGUAGE = "de"
BEATS_CHANCE = "better_than_chance"
MIN_LABELS = 20


class ScorerFacts(Facts):
    """How well the scorer and the topic model do on held-out labels."""

    labels: int
    spearman: float
    f1_at_2: float
    labels_from_2: float
    confusion: list[list[int]]  # label, then score
    topic_accuracy: float | None = None
    most_common_topic_share: float | None = None
    starter: bool
    judge_words: int = Quality().judge_words  # the length of the beginnings that identify labelled texts


def fit_into(folder: Path, labels: pl.DataFrame, settings: Quality) -> pl.DataFrame:
    """Writes what the starter's folder holds, and returns the held-out scores."""
    from elmod_assets.quality.fit import fit_scorer, fit_topics

    scorer, held_out, figures = fit_scorer(labels, settings)
    scorer.save(folder / "scorer.npz")
    with_topic = labels.drop_nulls("topic")
    if with_topic.height >= MIN_LABELS and with_topic["topic"].n_unique() > 1:
        topics, topic_figures = fit_topics(with_topic, settings)
        topics.save(folder / "topics.npz")
        figures |= topic_figures
    write_json(folder / "figures.json", figures)
    return labels.select("label", "url", keys_of(labels["text"], settings.judge_words), fwe_de=held_out)


def _fit_on_file(path: Path, settings: Quality, folder: Path) -> None:
    labels = pl.read_parquet(path, glob=False).with_row_index("label")
    labels = labels.drop_nulls("score").filter(pl.col("text") != "")
    if labels.height < MIN_LABELS:
        raise ElmodError(
            f"A scorer needs {MIN_LABELS} labels or more, but there are {labels.height}; add some."
        )
    fit_into(folder, labels, settings).write_parquet(folder / "held_out.parquet")


def beats_chance(spearman: float, labels: int, otherwise: str, gate: bool) -> Check:
    # What one in a hundred scorers that guess would reach.
    by_chance = max(0.1, 2.33 / math.sqrt(labels - 1))
    passed = spearman > by_chance
    description = (
        f"The scorer's held-out Spearman is {spearman:.2f}, and it needs {by_chance:.2f} to beat chance"
    )
    description += "." if passed else f"; {otherwise}, so give it more or better labels."
    return Check(name=BEATS_CHANCE, passed=passed, description=description, gate=gate)


def _build(job: Job) -> Output:
    settings, folder = job.recipe.quality, job.scratch()
    has_starter = job.profile.language.code == STARTER_LANGUAGE
    if has_starter:
        shutil.copytree(STARTER, folder, dirs_exist_ok=True)
    is_starter = not (settings.labels or settings.judged_documents)
    if is_starter and (settings.embedding_model or not has_starter):
        raise ElmodError(
            "The starter scorer is lexical and German; set quality.labels or quality.judged_documents."
        )
    if not is_starter:
        fit = partial(_fit_on_file, job.input(LABELS).file("labels"), settings, folder)
        job.run([fit], pool_for_labels(job))
    figures = read_json(folder / "figures.json")
    files = {path.stem: path for path in sorted(folder.iterdir()) if path.suffix in (".npz", ".parquet")}
    return Output(
        files=files,
        facts=ScorerFacts(**figures, starter=is_starter, judge_words=settings.judge_words),
        checks=[beats_chance(figures["spearman"], figures["labels"], "it would filter at random", gate=True)],
    )


def _settings(catalog: Catalog, _: str) -> object:
    own = catalog.recipe.quality.model_dump(include={"embedding_model", "embedding_tokens", "ridge_alpha"})
    return own, catalog.profile().language.code


SCORER = Stage(
    "fwe_de_model",
    1,
    _settings,
    _build,
    needs=(LABELS,),
    facts=ScorerFacts,
    pinned=True,
    checks=(BEATS_CHANCE,),
)
