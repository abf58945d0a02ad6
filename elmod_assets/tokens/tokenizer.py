"""The stage that trains the tokenizer on a seeded sample."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

import polars as pl

from elmod_assets.curate.corpus import corpus_parts
from elmod_assets.curate.exclusions import EXCLUSIONS
from elmod_assets.curate.parts import Part, sample
from elmod_assets.errors import ElmodError, NotBuilt
from elmod_assets.llm.hub import pretrained_tokenizer
from elmod_assets.quality.scores import SCORES, TOPIC_LABELS
from elmod_assets.recipe import learning
from elmod_assets.store.funnel import steps
from elmod_assets.store.job import Job
from elmod_assets.store.manifest import Check
from elmod_assets.store.stage import Catalog, Facts, Output, Stage
from elmod_assets.text.lines import count_words
from elmod_assets.tokens import bpe
from elmod_assets.tokens.kept import TOKENIZER_NAME, kept_tokenizer
from elmod_assets.tokens.sources import feeds, ready_crawls

LOSSLESS = "text_round_trips"
_HELD_OUT_EVERY, _HELD_OUT_DOCUMENTS = 20, 200


class TokenizerFacts(Facts):
    vocab_size: int
    pad_id: int
    sample_words: dict[str, int]  # by source
    tokens_per_word: dict[str, dict[str, float]]  # by tokenizer and source
    fitted_on: list[str]  # crawls


class _Sample:
    """Streams the training text, and keeps a little of each source back to measure on."""

    def __init__(self, job: Job) -> None:
        self._seed, self._settings = job.recipe.seed, job.recipe.tokenizer
        self.words: Counter[str] = Counter()
        self.held_out: dict[str, list[str]] = defaultdict(list)
        self._parts: dict[str, list[Part]] = defaultdict(list)
        self._available: Counter[str] = Counter()
        for name, kind, source in feeds(job.catalog, self._settings.weights):
            counted = EXCLUSIONS if EXCLUSIONS in kind.stages else kind.stages[0]
            self._parts[name] += corpus_parts(job.catalog, source, kind.stages)
            self._available[name] += steps([job.catalog.need(counted, source)])[-1].words_out
        if not self._available.total():
            raise ElmodError(
                "No document passed curation, so there is no text for a tokenizer; see the funnel."
            )

    def __iter__(self) -> Iterator[str]:
        weights = self._settings.weights
        for name, parts in self._parts.items():
            wanted, held_out = (
                self._settings.sample_words * weights[name] / sum(weights.values()),
                self.held_out[name],
            )
            share = 1.2 * wanted / max(1, self._available[name])
            for batch in sample(parts, share, self._seed):
                texts = bpe.normalized(batch["text"], self._settings)
                for number, (text, words) in enumerate(zip(texts, count_words(texts), strict=True)):
                    if number % _HELD_OUT_EVERY == 1 and len(held_out) < _HELD_OUT_DOCUMENTS:
                        held_out.append(text)
                    elif self.words[name] < wanted:
                        self.words[name] += words
                        yield text


def _from_hub(name: str, setting: str) -> Any:
    return pretrained_tokenizer(name, setting).backend_tokenizer


def _tokens_per_word(tokenizer: Any, held_out: dict[str, pl.Series]) -> dict[str, float]:
    return {
        name: round(sum(map(len, bpe.encode(tokenizer, texts))) / max(1, int(count_words(texts).sum())), 3)
        for name, texts in held_out.items()
    }


def _fit(settings: learning.Tokenizer, texts: _Sample) -> tuple[str, dict[str, Any], Check]:
    if settings.pretrained:
        tokenizer = _from_hub(settings.pretrained, "tokenizer.pretrained")
        tokenizer.add_special_tokens(bpe.SPECIAL)
        for _ in texts:
            pass
    else:
        tokenizer = bpe.train(texts, settings)
    tokenizer.encode_special_tokens = True
    held_out = {name: pl.Series(own) for name, own in texts.held_out.items() if own}
    others = {name: _from_hub(name, "tokenizer.compare_with") for name in settings.compare_with}
    facts = {
        "vocab_size": tokenizer.get_vocab_size(),
        "pad_id": tokenizer.token_to_id(bpe.PAD),
        "sample_words": texts.words,
        "tokens_per_word": {
            name: _tokens_per_word(t, held_out) for name, t in ({"ours": tokenizer} | others).items()
        },
    }
    changed = sum(
        tokenizer.decode_batch(bpe.encode(tokenizer, own)) != own.to_list() for own in held_out.values()
    )
    description = "Encoding and decoding held-out text " + (
        "changes it." if changed else "gives it back exactly."
    )
    check = Check(name=LOSSLESS, passed=not changed, description=description)
    return tokenizer.to_str(pretty=True), facts, check


def _build(job: Job) -> Output:
    if not (crawls := ready_crawls(job.catalog)):
        raise NotBuilt("The tokenizer needs a crawl that is curated and scored; build one first.")
    ((content, facts, check),) = job.run([partial(_fit, job.recipe.tokenizer, _Sample(job))])
    (path := job.scratch() / "tokenizer.json").write_bytes(content.encode())
    return Output(files={"tokenizer": path}, facts=TokenizerFacts(**facts, fitted_on=crawls), checks=[check])


def _settings(catalog: Catalog, _: str) -> object:
    return catalog.recipe.tokenizer.model_dump(exclude={"compare_with"}), catalog.recipe.language


TOKENIZER = Stage(
    TOKENIZER_NAME,
    1,
    _settings,
    _build,
    after=(SCORES, TOPIC_LABELS, EXCLUSIONS),
    facts=TokenizerFacts,
    pinned=True,
    kept=kept_tokenizer,
    checks=(LOSSLESS,),
)
