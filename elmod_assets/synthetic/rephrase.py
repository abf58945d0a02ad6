"""The stage that has middling documents rewritten. Only what passes the checks is stored as text."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import starmap
from pathlib import Path

import polars as pl

from elmod_assets.curate.corpus import corpus_parts
from elmod_assets.curate.masking.masker import Masker
from elmod_assets.curate.masking.stage import masker_of
from elmod_assets.curate.parts import Part, beginning, draws
from elmod_assets.errors import ElmodError
from elmod_assets.llm.client import ANSWERED, Budget, LanguageModel, all_answered, open_model
from elmod_assets.llm.messages import NO_REPLY, Reply, Request
from elmod_assets.quality.linear import load
from elmod_assets.quality.scorer import SCORER
from elmod_assets.quality.scores import SCORED
from elmod_assets.recipe.language import Language
from elmod_assets.recipe.learning import Rephrase
from elmod_assets.recipe.settings import Recipe
from elmod_assets.store.funnel import VERDICT, tally
from elmod_assets.store.job import Job
from elmod_assets.store.manifest import total_counts
from elmod_assets.store.mapping import ShardWriter, Task
from elmod_assets.store.pool import Pool
from elmod_assets.store.shard import Shard
from elmod_assets.store.stage import Catalog, Output, Stage
from elmod_assets.synthetic import checks
from elmod_assets.synthetic.checks import OVER_BUDGET, USABLE, WriterFacts
from elmod_assets.synthetic.verdicts import STEP, instruction_of, with_verdicts
from elmod_assets.text.normalize import normalized

STAGES = (STEP,)
SCHEMA = pl.Schema(
    VERDICT
    | dict.fromkeys(("parent_id", "url", "style", "text"), pl.String())
    | dict.fromkeys(("parent_score", "fwe_de"), pl.Float64())
)
CHILD_SUFFIX = "-r"


def in_band(settings: Rephrase) -> pl.Expr:
    return pl.col("fwe_de").is_between(settings.min_score, settings.below_score, closed="left")


@dataclass(frozen=True)
class _Work:
    recipe: Recipe
    language: Language
    masker: Masker
    scorer: Path
    model: LanguageModel
    budget: Budget

    def _batches(self, part: Part) -> Iterator[pl.DataFrame]:
        settings = self.recipe.rephrase
        for batch in part.batches("url", where=in_band(settings)):
            sources = pl.Series([beginning(text, settings.max_input_words) for text in batch["text"]])
            # By the text and not by the id, so that a document that moves keeps its reply.
            chosen = (draws(sources, self.recipe.seed + 1) * len(settings.styles)).cast(pl.UInt32)
            styles = [
                self._style(source, settings.styles[at]) for source, at in zip(sources, chosen, strict=True)
            ]
            yield batch.with_columns(style=pl.Series(styles), source=sources)

    def _style(self, source: str, drawn: str) -> str:
        """Format 1 drew styles another way, and what was paid for then is not asked again."""
        styles = (drawn, *self.recipe.rephrase.styles)
        return next(
            (s for s in styles if self.model.was_asked_in_format_1(self._request("", s, source))), drawn
        )

    def ask(self, parts: list[Part], job: Job) -> None:
        """All replies are fetched and stored first. A shard has too few documents to keep a server busy."""
        requests = (r for part in parts for batch in self._batches(part) for r in self._requests(batch))
        for done, _ in enumerate(self.model.replies(requests, Budget(self.budget.left)), 1):
            job.progress(done, None, "replies")

    def __call__(self, part: Part, out: ShardWriter) -> None:
        for batch in self._batches(part):
            replies = [reply for _, reply in self.model.replies(self._requests(batch), self.budget)]
            if len(replies) < batch.height:
                self.budget.left = 0
                out.counts["budget_ran_out"] = 1
                replies += [Reply(failure=OVER_BUDGET)] * (batch.height - len(replies))
            verdicts = self._checked(batch, replies)
            tally(out.counts, verdicts, STAGES)
            kept = verdicts.drop_nulls("text")
            out.counts.update({f"sum:{name}": kept[name].sum() for name in ("parent_score", "fwe_de")})
            out.counts.update(f"style:{style}" for style in kept["style"])
            out.counts.update(
                tokens_in=sum(r.tokens_in for r in replies), tokens_out=sum(r.tokens_out for r in replies)
            )
            out.write(verdicts)

    def _request(self, doc_id: str, style: str, source: str) -> Request:
        recipe = self.recipe
        instruction, length = instruction_of(style, self.language), recipe.rephrase.max_output_tokens
        return Request(doc_id, instruction, source, length, recipe.llm.temperature, recipe.seed)

    def _requests(self, batch: pl.DataFrame) -> Iterator[Request]:
        return starmap(self._request, batch.select("doc_id", "style", "source").iter_rows())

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
            fwe_de=load(self.scorer).predict(texts),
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


def _build(job: Job) -> Output:
    recipe, scorer = job.recipe, job.input(SCORER)
    budget = Budget() if recipe.rephrase.token_budget is None else Budget(recipe.rephrase.token_budget)
    if budget.left and not job.profile.language.prompts.styles:
        raise ElmodError(
            f"The language {recipe.language} has no prompts.styles; add some, or set rephrase.token_budget=0."
        )
    parts, shards = corpus_parts(job.catalog, job.source, SCORED), list[Shard]()
    with open_model(recipe.llm, job.catalog.home, job.spending) as model:
        work = _Work(
            recipe, job.profile.language, masker_of(job.catalog), scorer.file("scorer"), model, budget
        )
        work.ask(parts, job)
        # One by one, since each shard gets what those before it left of the budget.
        for part in parts:
            left = budget.left
            task = Task(part.name, (part.digests, str(left)), partial(work, part))
            shards += job.map(
                [task],
                (_settings(job.catalog, job.source), scorer.files["scorer"]),
                Pool(1),
                quiet=True,
            ).shards
            counts = Counter(shards[-1].counts)
            budget.left = 0 if counts["budget_ran_out"] else left - counts["tokens_in"] - counts["tokens_out"]
            job.progress(len(shards), len(parts))
    total = total_counts(shards)
    usable = checks.usable(total, STAGES, f"rewrites by {recipe.llm.model}", "llm")
    return Output(
        shards, facts=WriterFacts(model=recipe.llm.model), checks=[usable, all_answered(_unanswered(total))]
    )


def _unanswered(counts: Mapping[str, float]) -> int:
    return int(counts.get(f"dropped:{STAGES[0]}:{NO_REPLY}", 0))


REPHRASED_CORPUS = Stage(
    "rephrased_corpus",
    2,
    _settings,
    _build,
    per_source=True,
    needs=(*SCORED, SCORER),
    schema=SCHEMA,
    steps=STAGES,
    facts=WriterFacts,
    incomplete=_unanswered,
    checks=(USABLE, ANSWERED),
)
