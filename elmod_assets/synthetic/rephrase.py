"""The stage that has middling documents rewritten. Only what passes the checks is stored as text."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import starmap
from pathlib import Path
from typing import NamedTuple

import polars as pl

from elmod_assets.curate.corpus import corpus_parts
from elmod_assets.curate.masking.masker import Masker
from elmod_assets.curate.masking.stage import masker_of
from elmod_assets.curate.parts import Part, beginning, draws
from elmod_assets.errors import ElmodError
from elmod_assets.llm.asking import Asking, Slice, asking_for
from elmod_assets.llm.client import ANSWERED, LanguageModel, all_answered
from elmod_assets.llm.messages import NO_REPLY, UNANSWERED, Budget, Reply, Request
from elmod_assets.llm.stored import StoredReplies
from elmod_assets.quality.linear import load
from elmod_assets.quality.scorer import SCORER
from elmod_assets.quality.scores import SCORED
from elmod_assets.recipe.language import Language
from elmod_assets.recipe.learning import Rephrase
from elmod_assets.recipe.settings import Recipe
from elmod_assets.store.files import local
from elmod_assets.store.funnel import VERDICT, tally
from elmod_assets.store.job import Job
from elmod_assets.store.manifest import total_counts
from elmod_assets.store.mapping import ShardWriter, Task
from elmod_assets.store.stage import Catalog, Output, Stage
from elmod_assets.synthetic import checks
from elmod_assets.synthetic.checks import OVER_BUDGET, USABLE, WriterFacts
from elmod_assets.synthetic.verdicts import STEP, instruction_of, with_verdicts
from elmod_assets.text.normalize import normalized

STEPS = (STEP,)
SCHEMA = pl.Schema(
    VERDICT
    | dict.fromkeys(("parent_id", "url", "style", "text"), pl.String())
    | dict.fromkeys(("parent_score", "fwe_de"), pl.Float64())
)
CHILD_SUFFIX = "-r"
_FIRST_SURVEYS = 16


def in_band(settings: Rephrase) -> pl.Expr:
    """Returns whether a document has a score that gets it rephrased."""
    return pl.col("fwe_de").is_between(settings.min_score, settings.below_score, closed="left")


class _Survey(NamedTuple):
    """Of the requests of one shard."""

    most_tokens: int  # that all of them can take
    stored: int
    stored_tokens: int
    unrecorded: int  # those that lack a reply, or the note that their document has asked for it


@dataclass(frozen=True)
class _Rephraser:
    """What the workers do. A shard has too few documents to keep a server busy, so asking is a step apart."""

    recipe: Recipe
    language: Language
    masker: Masker
    scorer: Path
    stored: StoredReplies

    def _batches(self, part: Part, where: pl.Expr) -> Iterator[pl.DataFrame]:
        """Yields the documents with the `source` that is to be rewritten, and its `style`."""
        for batch in part.batches("url", where=where):
            words = self.recipe.rephrase.max_input_words
            sources = pl.Series([beginning(text, words) for text in batch["text"]])
            yield batch.with_columns(style=self._styles(sources), source=sources)

    def _styles(self, sources: pl.Series) -> pl.Series:
        styles = self.recipe.rephrase.styles
        # By the text and not by the id, so that a document that moves keeps its reply.
        drawn = pl.Series(styles)[(draws(sources, self.recipe.seed + 1) * len(styles)).cast(pl.UInt32)]
        if not self.stored.has_format_1:
            return drawn
        # Format 1 drew styles another way, and what was paid for then is not asked again.
        was_asked = {
            style: self.stored.asked_in_format_1([self._request("", style, source) for source in sources])
            for style in styles
        }
        return pl.Series(
            next((style for style in (own, *styles) if was_asked[style][row]), own)
            for row, own in enumerate(drawn)
        )

    def _request(self, doc_id: str, style: str, source: str) -> Request:
        recipe = self.recipe
        instruction, length = instruction_of(style, self.language), recipe.rephrase.max_output_tokens
        return Request(doc_id, instruction, source, length, recipe.llm.temperature, recipe.seed)

    def _requests(self, batches: Iterable[pl.DataFrame]) -> Iterator[Request]:
        for batch in batches:
            yield from starmap(self._request, batch.select("doc_id", "style", "source").iter_rows())

    def survey(self, part: Part) -> _Survey:
        most_tokens = stored = stored_tokens = unrecorded = 0
        for found in self.stored.look_up(self._requests(self._batches(part, in_band(self.recipe.rephrase)))):
            most_tokens += found.request.most_tokens
            if found.reply and found.reply.failure not in UNANSWERED:
                stored += 1
                stored_tokens += found.reply.tokens
            if not (found.reply and found.is_recorded):
                unrecorded += 1
        return _Survey(most_tokens, stored, stored_tokens, unrecorded)

    def ask(self, limit: float, model: LanguageModel, slices: list[Slice[Part]]) -> tuple[int, bool]:
        """Returns the tokens that the replies took, and whether the limit was enough for all of them."""
        band, requests, replies, tokens = in_band(self.recipe.rephrase), 0, 0, 0

        def counted() -> Iterator[Request]:
            nonlocal requests
            for own in slices:
                for request in self._requests(self._batches(own.shard, own.of(band))):
                    requests += 1
                    yield request

        for reply in model.replies(counted(), Budget(limit)):
            replies += 1
            tokens += reply.tokens
        return tokens, replies == requests

    def write(self, part: Part, limit: float, out: ShardWriter) -> None:
        budget = Budget(limit)
        for batch in self._batches(part, in_band(self.recipe.rephrase)):
            replies = list(self.stored.replies(self._requests([batch]), budget))
            if len(replies) < batch.height:
                budget.left = 0
                out.counts["budget_ran_out"] = 1
                replies += [Reply(failure=OVER_BUDGET)] * (batch.height - len(replies))
            verdicts = self._checked(batch, replies)
            tally(out.counts, verdicts, STEPS)
            kept = verdicts.drop_nulls("text")
            out.counts.update({f"sum:{name}": kept[name].sum() for name in ("parent_score", "fwe_de")})
            out.counts.update(f"style:{style}" for style in kept["style"])
            out.counts["tokens_in"] += sum(reply.tokens_in for reply in replies)
            out.counts["tokens_out"] += sum(reply.tokens_out for reply in replies)
            out.write(verdicts)

    def _checked(self, batch: pl.DataFrame, replies: list[Reply]) -> pl.DataFrame:
        prompts = self.language.prompts
        written = pl.DataFrame(
            {"text": [checks.without_preamble(reply.answer, prompts) for reply in replies]}
        )
        texts = self.masker.masked(written.select(normalized(pl.col("text")))["text"])
        frame = batch.with_columns(
            doc_id=pl.col("doc_id") + CHILD_SUFFIX,
            parent_id="doc_id",
            parent_score="fwe_de",
            text=texts,
            fwe_de=load(local(self.scorer)).predict(texts),
            failure=pl.Series([reply.failure for reply in replies], dtype=pl.String),
        )
        return with_verdicts(frame, self.recipe.rephrase, self.language).with_columns(
            pl.when(pl.col("reason").is_null()).then(pl.col("text", "fwe_de"))
        )


def _settings(catalog: Catalog, source: str) -> object:
    recipe, language = catalog.recipe, catalog.profile().language
    prompts = language.prompts.model_dump(exclude={"judge", "translate", "translate_on"})
    return (
        recipe.rephrase,
        recipe.llm.model,
        recipe.llm.temperature,
        recipe.seed,
        prompts,
        masker_of(catalog).settings,
    )


def _surveys(job: Job, asking: Asking, rephraser: _Rephraser, parts: list[Part]) -> Iterator[_Survey]:
    """Surveys them in growing groups, since a small budget reaches only the first few."""
    done = 0
    while group := parts[done : done + max(done, _FIRST_SURVEYS)]:
        yield from job.run([partial(rephraser.survey, part) for part in group], asking.pool)
        done += len(group)


def _ask(job: Job, asking: Asking, rephraser: _Rephraser, parts: list[Part], left: float) -> list[float]:
    """Fetches the replies that the budget reaches, and returns each shard's limit in tokens.

    The budget goes to the documents in their order, whatever the number of workers. So shards are asked at
    once only if it is sure to cover them all. What they leave over goes to the next ones.
    """
    limits: list[float] = []
    surveyed = zip(parts, _surveys(job, asking, rephraser, parts), strict=True)
    upcoming = next(surveyed, None) if left > 0 else None
    while upcoming:
        covered, unreserved = list[tuple[Part, _Survey]](), left
        while upcoming and upcoming[1].most_tokens <= unreserved:
            covered.append(upcoming)
            unreserved -= upcoming[1].most_tokens
            upcoming = next(surveyed, None)
        if covered:
            complete = [survey for _, survey in covered if not survey.unrecorded]
            asking.usage.answered += sum(survey.stored for survey in complete)
            sizes = [(part, survey.unrecorded) for part, survey in covered]
            asked = asking.ask(partial(rephraser.ask, math.inf), sizes)
            left -= sum(survey.stored_tokens for survey in complete) + sum(tokens for tokens, _ in asked)
            limits += [math.inf] * len(covered)
        elif upcoming:
            tokens, was_enough = asking.ask_in_order(partial(rephraser.ask, left), upcoming[0])
            if not was_enough:
                limits.append(left)
                break
            left -= tokens
            limits.append(math.inf)
            upcoming = next(surveyed, None)
    return limits + [0] * (len(parts) - len(limits))


def _build(job: Job) -> Output:
    recipe, scorer = job.recipe, job.input(SCORER)
    budget = math.inf if recipe.rephrase.token_budget is None else recipe.rephrase.token_budget
    if budget and not job.profile.language.prompts.styles:
        raise ElmodError(
            f"The language {recipe.language} has no prompts.styles; add some, or set rephrase.token_budget=0."
        )
    parts = corpus_parts(job.catalog, job.source, SCORED)
    with asking_for(job, recipe.llm) as asking:
        rephraser = _Rephraser(
            recipe, job.profile.language, masker_of(job.catalog), scorer.stored("scorer"), asking.stored
        )
        limits = _ask(job, asking, rephraser, parts, budget)
    tasks = [
        Task(part.name, (part.digests, str(limit)), partial(rephraser.write, part, limit))
        for part, limit in zip(parts, limits, strict=True)
    ]
    shards = job.map(tasks, (_settings(job.catalog, job.source), scorer.files["scorer"]), asking.pool).shards
    total = total_counts(shards)
    usable = checks.usable(total, STEPS, f"rewrites by {recipe.llm.model}", "llm")
    return Output(
        shards, facts=WriterFacts(model=recipe.llm.model), checks=[usable, all_answered(_unanswered(total))]
    )


def _unanswered(counts: Mapping[str, float]) -> int:
    return int(counts.get(f"dropped:{STEP}:{NO_REPLY}", 0))


REPHRASED_CORPUS = Stage(
    "rephrased_corpus",
    2,
    _settings,
    _build,
    per_source=True,
    needs=(*SCORED, SCORER),
    schema=SCHEMA,
    steps=STEPS,
    facts=WriterFacts,
    incomplete=_unanswered,
    checks=(USABLE, ANSWERED),
)
