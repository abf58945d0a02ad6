"""Where the text behind each name in `mix.weights` comes from."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from elmod_assets.curate.corpus import FINAL
from elmod_assets.curate.exclusions import EXCLUSIONS
from elmod_assets.quality.scores import SCORED, TOPIC_LABELS
from elmod_assets.recipe.settings import GERMAN, REPHRASED, TRANSLATED, Recipe
from elmod_assets.store.stage import Catalog, Stage
from elmod_assets.synthetic.rephrase import REPHRASED_CORPUS
from elmod_assets.synthetic.translate import TRANSLATED_CORPUS
from elmod_assets.synthetic.translation_scores import TRANSLATION_SCORES


@dataclass(frozen=True)
class Kind:
    name: str | None  # in the mix; None: the source's own
    stages: tuple[Stage, ...]  # its text, and what lies beside that
    taken: Callable[[Recipe, str], pl.Expr] = lambda recipe, source: pl.lit(True)


def _scored_well(recipe: Recipe, _: str) -> pl.Expr:
    return pl.col("fwe_de").is_between(
        recipe.mix.min_score, recipe.mix.max_score or float("inf"), closed="left"
    )


def _reaches_own_minimum(recipe: Recipe, corpus: str) -> pl.Expr:
    return pl.col("fwe_de") >= recipe.corpora[corpus].min_score


def _translated_well(recipe: Recipe, _: str) -> pl.Expr:
    return (pl.col("quality") >= recipe.mix.min_translation_quality) & ~pl.col("too_short")


CRAWLED = Kind(GERMAN, SCORED, _scored_well)
REWRITTEN = Kind(REPHRASED, (REPHRASED_CORPUS,))
CORPUS = Kind(None, FINAL)
SCORED_CORPUS = Kind(None, SCORED, _reaches_own_minimum)
TRANSLATIONS = Kind(TRANSLATED, (TRANSLATED_CORPUS, TRANSLATION_SCORES), _translated_well)
DERIVED = (
    REPHRASED_CORPUS,
    TRANSLATED_CORPUS,
)  # the stages that store text which a model made from a document


def ready_crawls(catalog: Catalog) -> list[str]:
    """Returns the crawls that are curated and scored."""
    needed = (SCORED[-1], TOPIC_LABELS, EXCLUSIONS)
    return [crawl for crawl in catalog.crawls if all(catalog.find(stage, crawl) for stage in needed)]


def feeds(catalog: Catalog, weights: dict[str, float]) -> list[tuple[str, Kind, str]]:
    """The name in the mix, the kind and the source of all text that has a weight."""
    crawls = ready_crawls(catalog)
    found = [
        *((CRAWLED, crawl) for crawl in crawls),
        *((REWRITTEN, crawl) for crawl in crawls if catalog.find(REPHRASED_CORPUS, crawl)),
        *((TRANSLATIONS, source) for source in filter(None, [catalog.recipe.translation.source])),
        # In the recipe's order, since that of their ingestion depends on how a run was scheduled.
        *(
            (CORPUS if corpus.min_score is None else SCORED_CORPUS, name)
            for name, corpus in catalog.recipe.corpora.items()
            if corpus.paths
        ),
    ]
    return [(kind.name or source, kind, source) for kind, source in found if weights.get(kind.name or source)]


def mix_weights(recipe: Recipe) -> dict[str, float]:
    """Returns each source's weight over both phases. `german` has one if it makes up for another."""
    mix = recipe.mix
    weights = {
        name: mix.weights.get(name, 0) + mix.anneal_weights.get(name, 0)
        for name in mix.weights | mix.anneal_weights
    }
    return weights | {GERMAN: 1} if any(weights.get(name) for name in mix.optional) else weights
