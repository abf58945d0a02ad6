"""What the stages that use an LLM would cost, in tokens."""

from elmod_assets.curate.corpus import funnel_of
from elmod_assets.quality.labels import LABELS
from elmod_assets.quality.scores import SCORES
from elmod_assets.store.funnel import with_prefix
from elmod_assets.store.stage import Catalog
from elmod_assets.synthetic.rephrase import REPHRASED_CORPUS
from elmod_assets.synthetic.translate import TRANSLATED_CORPUS

_TOKENS_PER_WORD = 2.0  # German, under the tokenizers of current multilingual models
_PROMPT_TOKENS, _RUBRIC_TOKENS = 150, 400
_OUT_PER_IN = 0.87  # ELMOD's figure for Qwen3-8B
_TRANSLATION_TOKENS_PER_WORD = 3.7  # English in, German out, and the prompts
_IN_BAND = 0.15  # of a crawl's words, before they are scored


def _rephrasing(catalog: Catalog, crawl: str) -> float | None:
    settings, funnel = catalog.recipe.rephrase, funnel_of(catalog, crawl)
    if scores := catalog.find(SCORES, crawl):
        documents, words = (
            sum(
                n
                for step, n in with_prefix(scores.counts, kind).items()
                if settings.min_score - 0.5 < float(step) < settings.below_score
            )
            for kind in ("scored", "scored_words")
        )
    elif funnel:
        documents, words = int(_IN_BAND * funnel[-1].documents_out), int(_IN_BAND * funnel[-1].words_out)
    else:
        return None
    return (
        min(words, documents * settings.max_input_words) * _TOKENS_PER_WORD * (1 + _OUT_PER_IN)
        + documents * _PROMPT_TOKENS
    )


def expected_tokens(catalog: Catalog, asset: str, crawl: str) -> float | None:
    """Returns None until the text is extracted. It counts stored replies too, which are free."""
    recipe = catalog.recipe
    if asset == LABELS.name:
        return recipe.quality.judged_documents * (
            _RUBRIC_TOKENS + _TOKENS_PER_WORD * recipe.quality.judge_words
        )
    if asset == REPHRASED_CORPUS.name:
        limits = (_rephrasing(catalog, crawl), recipe.rephrase.token_budget)
        return min((limit for limit in limits if limit is not None), default=None)
    if asset == TRANSLATED_CORPUS.name and (source := recipe.translation.source):
        if not (funnel := funnel_of(catalog, source)):
            return None
        return funnel[-1].words_out * recipe.translation.share * _TRANSLATION_TOKENS_PER_WORD
    return 0


def tokens_to_pay(catalog: Catalog, asset: str, crawl: str) -> str | None:
    """The same, in words and with the model's name."""
    recipe, tokens = catalog.recipe, expected_tokens(catalog, asset, crawl)
    own_llms = {LABELS.name: recipe.quality.judge_llm, TRANSLATED_CORPUS.name: recipe.translation.llm}
    model = (own_llms.get(asset) or recipe.llm).model
    if tokens is None:
        no_budget = "no budget; " if asset == REPHRASED_CORPUS.name else ""
        return f"{no_budget}tokens known after extraction, of {model}"
    return f"up to about {tokens:,.0f} tokens of {model}" if tokens else None
