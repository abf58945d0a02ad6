"""The recipe: every setting of a pipeline, with its default."""

from pydantic import Field, NonNegativeInt, PositiveInt

from elmod_assets.recipe.curation import (
    Crawl,
    Decontamination,
    Dedup,
    Download,
    Extract,
    Filters,
    Lists,
    Masking,
    Reading,
)
from elmod_assets.recipe.fields import Locations, Score, Settings, SourceName, is_unset
from elmod_assets.recipe.language import LanguageName, load_language
from elmod_assets.recipe.learning import (
    Evaluation,
    Llm,
    Mix,
    Model,
    Quality,
    Rephrase,
    Tokenizer,
    Training,
    Translation,
    TranslationQuality,
)
from elmod_assets.recipe.release import Export, Instruct
from elmod_assets.recipe.signals import Signals

ENGLISH, CODE = "english", "code"
GERMAN, REPHRASED = "german", "rephrased"  # the mix's names for the crawls' text and its rewrites
TRANSLATED = "translated"
RESERVED_NAMES = (ENGLISH, CODE, GERMAN, REPHRASED, TRANSLATED)


class Corpus(Reading):
    """A source beside the crawls. It passes through the same stages, with its own settings."""

    paths: Locations = []  # files, folders, globs or URLs, such as hf://datasets/...
    max_files: PositiveInt | None = None  # spread evenly over its files
    max_bad_files: NonNegativeInt = 0  # unreadable files that it may have and still be used
    language: LanguageName | None = None  # null: the recipe's
    filters: Filters = Filters()  # on top of its language's
    signals: Signals = Field({}, exclude_if=is_unset)  # on top of the recipe's, if it is in that language
    deduplicate_passages: bool = True  # whether repeated passages are cut
    # For an extra corpus in the crawls' language: the mix takes only documents with this score or more.
    min_score: Score | None = Field(None, exclude_if=is_unset)
    licence: str | None = None  # for the data card


class Recipe(Settings):
    seed: NonNegativeInt = 0  # of samples and of the LLM's replies
    language: LanguageName = "de"  # of the crawls: de, en, or a language file
    crawl: Crawl = Crawl()
    download: Download = Download()
    extract: Extract = Extract()
    lists: Lists = Lists()
    filters: Filters = Filters()  # on top of the language's
    signals: Signals = Field({}, exclude_if=is_unset)  # for the crawls, and the corpora in their language
    dedup: Dedup = Dedup()
    masking: Masking = Masking()
    decontamination: Decontamination = Decontamination()
    quality: Quality = Quality()
    llm: Llm = Llm()
    rephrase: Rephrase = Rephrase()
    translation: Translation = Translation()
    translation_quality: TranslationQuality = TranslationQuality()
    english: Corpus = Corpus()
    code: Corpus = Corpus()
    extra: dict[SourceName, Corpus] = {}
    tokenizer: Tokenizer = Tokenizer()
    mix: Mix = Mix()
    model: Model = Model()
    training: Training = Training()
    evaluation: Evaluation = Evaluation()
    instruct: Instruct = Instruct()
    export: Export = Export()

    @property
    def corpora(self) -> dict[str, Corpus]:
        return {ENGLISH: self.english, CODE: self.code, **self.extra}

    @property
    def scored_corpora(self) -> list[str]:
        """Returns the names of the extra corpora that are in the crawls' language."""
        target = load_language(self.language).code
        return [n for n, c in self.extra.items() if load_language(c.language or self.language).code == target]
