"""The stages that fit the proxy for translation quality, and score every translation with it."""

from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from elmod_assets.crawl.inputs import has_changed, stamp_of
from elmod_assets.crawl.locations import Opener, required
from elmod_assets.curate.parts import Part, shard_tasks
from elmod_assets.errors import ElmodError
from elmod_assets.quality.scorer import BEATS_CHANCE, beats_chance
from elmod_assets.recipe.language import Language
from elmod_assets.recipe.learning import TranslationQuality
from elmod_assets.recipe.settings import Recipe
from elmod_assets.store.files import local
from elmod_assets.store.job import Job
from elmod_assets.store.manifest import Manifest
from elmod_assets.store.mapping import ShardWriter
from elmod_assets.store.stage import Catalog, Facts, Output, Stage
from elmod_assets.synthetic import translation_labels
from elmod_assets.synthetic.proxy import Proxy, features, ratios_of
from elmod_assets.synthetic.translate import TRANSLATED_CORPUS

SCHEMA = pl.Schema({"doc_id": pl.String, "quality": pl.Float64, "split": pl.Float64, "too_short": pl.Boolean})
_MIN_LABELS = 50


class ProxyFacts(Facts):
    labels: int
    spearman: float
    pearson: float
    stamp: str | None  # of the file of labels


def _languages(catalog: Catalog) -> tuple[Language, Language]:
    """Returns the target language and the source language."""
    return catalog.profile().language, catalog.profile(catalog.recipe.translation.source or "").language


def _labels(recipe: Recipe, pilot: list[Path], scratch: Path) -> pl.DataFrame:
    settings, parts = recipe.translation_quality, [pl.DataFrame(schema=translation_labels.SCHEMA)]
    if settings.labels:
        with required(settings.labels, "translation_quality.labels"):
            parts.append(translation_labels.read_labels(settings.labels, Opener(recipe.download)))
    if pilot:
        pairs = translation_labels.read_pilot(pilot)
        parts.append(translation_labels.comet_scores(pairs, settings.comet_command, scratch))
    return pl.concat(parts)


def _fit(recipe: Recipe, languages: tuple[Language, Language], pilot: list[Path], scratch: Path) -> Output:
    from scipy.stats import pearsonr, spearmanr

    labels, path = _labels(recipe, pilot, scratch), scratch / "proxy.npz"
    if labels.height < _MIN_LABELS:
        raise ElmodError(
            f"Scoring translations needs {_MIN_LABELS} labels or more, but there are {labels.height}; "
            "set translation_quality.labels or translation_quality.comet_command."
        )
    held_out = np.arange(labels.height) % 5 == 0
    test = labels.filter(held_out)
    guesses = Proxy.fit(labels.filter(~held_out), *languages).predict(
        features(test["translation"], ratios_of(test), *languages)
    )
    figures = {
        name: float(np.nan_to_num(how(guesses, test["score"])[0]))
        for name, how in (("spearman", spearmanr), ("pearson", pearsonr))
    }
    Proxy.fit(labels, *languages).save(path)
    facts = ProxyFacts(**figures, labels=labels.height, stamp=stamp_of(recipe.translation_quality.labels))
    return Output(
        files={"proxy": path},
        facts=facts,
        checks=[beats_chance(figures["spearman"], test.height, "it finds only gross damage", gate=False)],
    )


def _build_model(job: Job) -> Output:
    recipe, settings, pilot = job.recipe, job.recipe.translation_quality, []
    if settings.comet_command:
        pilot = translation_labels.draw_pilot(job, recipe.translation.source or "", settings.pilot_documents)
    fit = partial(_fit, recipe, _languages(job.catalog), pilot, job.scratch())
    return job.run([fit], job.pool.one_process())[0]


def _outdated(catalog: Catalog, manifest: Manifest) -> bool:
    return has_changed(catalog.recipe.translation_quality.labels, ProxyFacts.of(manifest).stamp)


def _score(
    proxy: Path,
    settings: TranslationQuality,
    languages: tuple[Language, Language],
    part: Part,
    out: ShardWriter,
) -> None:
    model, quality = Proxy.load(local(proxy)), pl.col("quality")
    for batch in part.batches("length_ratio"):
        batch = batch.with_columns(
            quality=model.predict(features(batch["text"], batch["length_ratio"], *languages))
        )
        splits = [pl.when(quality >= bound).then(bound) for bound in settings.splits]
        batch = batch.with_columns(
            split=pl.max_horizontal(*splits, pl.lit(None, pl.Float64)),
            too_short=pl.col("length_ratio") < settings.min_length_ratio,
        )
        out.counts.update(
            {f"from:{bound}": int((batch["quality"] >= bound).sum()) for bound in settings.splits}
        )
        out.counts.update(documents=batch.height, too_short=int(batch["too_short"].sum()))
        out.write(batch)


def _score_settings(catalog: Catalog, _: str) -> object:
    return catalog.recipe.translation_quality.model_dump(include={"splits", "min_length_ratio"})


def _build_scores(job: Job) -> Output:
    model = job.input(TRANSLATION_MODEL)
    work = partial(_score, model.stored("proxy"), job.recipe.translation_quality, _languages(job.catalog))
    tasks = shard_tasks(lambda shard, out: work(Part(shard, ()), out), job.input(TRANSLATED_CORPUS))
    return Output(job.map(tasks, (model.digest, _score_settings(job.catalog, job.source))).shards)


def _model_settings(catalog: Catalog, _: str) -> object:
    own = catalog.recipe.translation_quality.model_dump(
        include={"labels", "comet_command", "pilot_documents"}
    )
    return own, [language.filters.document.stop_words for language in _languages(catalog)]


TRANSLATION_MODEL = Stage(
    "translation_quality_model",
    1,
    _model_settings,
    _build_model,
    after=(TRANSLATED_CORPUS,),
    facts=ProxyFacts,
    pinned=True,
    checks=(BEATS_CHANCE,),
    outdated=_outdated,
)
TRANSLATION_SCORES = Stage(
    "translation_scores",
    1,
    _score_settings,
    _build_scores,
    per_source=True,
    needs=(TRANSLATED_CORPUS, TRANSLATION_MODEL),
    schema=SCHEMA,
)
