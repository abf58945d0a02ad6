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


def tokens_to_pay(catalog: Catalog, asset: str, crawl: str) -> str | None:
    """Before stored replies, which cost nothing again."""
    recipe = catalog.recipe
    if asset == LABELS.name and (judged := recipe.quality.judged_documents):
        tokens = judged * (_RUBRIC_TOKENS + _TOKENS_PER_WORD * recipe.quality.judge_words)
        return f"up to about {tokens:,.0f} tokens of {(recipe.quality.judge_llm or recipe.llm).model}"
    if asset == REPHRASED_CORPUS.name:
        known = [n for n in (_rephrasing(catalog, crawl), recipe.rephrase.token_budget) if n is not None]
        amount = (
            f"up to about {min(known):,.0f} tokens" if known else "no budget; tokens known after extraction,"
        )
        return f"{amount} of {recipe.llm.model}"
    if asset == TRANSLATED_CORPUS.name and (source := recipe.translation.source):
        words = sum(step.words_out for step in funnel_of(catalog, source)[-1:]) * recipe.translation.share
        amount = (
            f"about {words * _TRANSLATION_TOKENS_PER_WORD:,.0f} tokens"
            if words
            else "tokens known after extraction,"
        )
        return f"{amount} of {(recipe.translation.llm or recipe.llm).model}"
    return None
