"""The settings that apply to one source, be it a crawl or a corpus."""

from dataclasses import dataclass

from pydantic import Field

from elmod_assets.recipe.curation import Dedup, Extract, Filters, Reading
from elmod_assets.recipe.fields import is_unset
from elmod_assets.recipe.language import Language, load_language
from elmod_assets.recipe.settings import Corpus, Recipe
from elmod_assets.recipe.signals import Signal


class SourceFilters(Filters):
    """With the recipe's own signals that apply to the source."""

    signals: dict[str, Signal] = Field({}, exclude_if=is_unset)


@dataclass(frozen=True)
class Profile:
    language: Language
    extract: Extract
    filters: SourceFilters
    dedup: Dedup
    max_bad_files: int


def profile_of(recipe: Recipe, corpus: Corpus | None) -> Profile:
    """Returns the settings that apply to a corpus, or to the crawls if `corpus` is None."""
    target = load_language(recipe.language)
    if corpus is None:
        filters = SourceFilters(**dict(recipe.filters), signals=recipe.signals)
        return Profile(target, recipe.extract, filters, recipe.dedup, recipe.crawl.max_bad_files)
    language = load_language(corpus.language or recipe.language)
    inherited = recipe.signals if language.code == target.code else {}
    signals = inherited | corpus.signals
    passages = recipe.dedup.min_passage_bytes if corpus.deduplicate_passages else None
    return Profile(
        language,
        recipe.extract.model_copy(update=corpus.model_dump(include=set(Reading.model_fields))),
        SourceFilters(**dict(corpus.filters), signals=signals),
        recipe.dedup.model_copy(update={"min_passage_bytes": passages}),
        corpus.max_bad_files,
    )
