"""The settings that apply to one source, be it a crawl or a corpus."""

from dataclasses import dataclass

from elmod_assets.recipe.curation import Dedup, Extract, Filters, Reading
from elmod_assets.recipe.language import Language, load_language
from elmod_assets.recipe.settings import Corpus, Recipe


@dataclass(frozen=True)
class Profile:
    language: Language
    extract: Extract
    filters: Filters
    dedup: Dedup
    max_bad_files: int


def profile_of(recipe: Recipe, corpus: Corpus | None) -> Profile:
    """`corpus` is None for the crawls."""
    if corpus is None:
        language = load_language(recipe.language)
        return Profile(language, recipe.extract, recipe.filters, recipe.dedup, recipe.crawl.max_bad_files)
    passages = recipe.dedup.min_passage_bytes if corpus.deduplicate_passages else None
    return Profile(
        load_language(corpus.language or recipe.language),
        recipe.extract.model_copy(update=corpus.model_dump(include=set(Reading.model_fields))),
        corpus.filters,
        recipe.dedup.model_copy(update={"min_passage_bytes": passages}),
        corpus.max_bad_files,
    )
