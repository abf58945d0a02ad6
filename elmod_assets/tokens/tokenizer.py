"""The stage that trains the tokenizer on a seeded sample."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from elmod_assets.curate.exclusions import EXCLUSIONS
from elmod_assets.curate.sampling import Population, Portion, portions
from elmod_assets.errors import ElmodError, NotBuilt
from elmod_assets.llm.hub import pretrained_tokenizer
from elmod_assets.quality.scores import SCORES, TOPIC_LABELS
from elmod_assets.recipe import learning
from elmod_assets.store.files import publishing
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


def _write_portion(portion: Portion, settings: learning.Tokenizer, path: Path) -> None:
    texts = [bpe.normalized(batch["text"], settings) for batch in portion.batches()]
    with publishing(path, flush=False) as file:
        pl.DataFrame({"text": pl.concat([pl.Series(dtype=pl.String), *texts])}).write_parquet(file)


def _draw(job: Job) -> dict[str, list[Path]]:
    """Has the workers write the sample, and returns the files of each source."""
    settings, populations = job.recipe.tokenizer, defaultdict(list)
    for name, kind, source in feeds(job.catalog, settings.weights):
        populations[name].append(Population.of(job.catalog, source, kind.stages))
    files, calls = defaultdict(list), list[Callable[[], None]]()
    for name, own in populations.items():
        wanted_words = settings.sample_words * settings.weights[name] / sum(settings.weights.values())
        share = wanted_words / max(1, sum(population.words for population in own))
        documents = math.ceil(share * sum(population.documents for population in own))
        for portion in portions(own, documents, job.recipe.seed):
            files[name].append(path := job.shared_scratch / f"{len(calls)}.parquet")
            calls.append(partial(_write_portion, portion, settings, path))
    if not calls:
        raise ElmodError("No document passed curation, so there is no text for a tokenizer; see the funnel.")
    job.run(calls)
    return files


class _Sample:
    """Streams the training text, and keeps a little of each source back to measure on."""

    def __init__(self, files: dict[str, list[Path]]) -> None:
        self._files = files
        self.words: Counter[str] = Counter()
        self.held_out: dict[str, list[str]] = defaultdict(list)

    def __iter__(self) -> Iterator[str]:
        for name, files in self._files.items():
            held_out = self.held_out[name]
            batches = (pl.read_parquet(path.read_bytes())["text"] for path in files)
            counted = (pair for texts in batches for pair in zip(texts, count_words(texts), strict=True))
            for number, (text, words) in enumerate(counted):
                if number % _HELD_OUT_EVERY == 1 and len(held_out) < _HELD_OUT_DOCUMENTS:
                    held_out.append(text)
                else:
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
    ((content, facts, check),) = job.run([partial(_fit, job.recipe.tokenizer, _Sample(_draw(job)))])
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
