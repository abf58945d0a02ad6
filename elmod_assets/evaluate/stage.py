"""The stage that measures the annealed model, beside an untrained one and any baselines."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from elmod_assets.crawl.inputs import stamp_of
from elmod_assets.crawl.locations import Opener, required
from elmod_assets.crawl.rows import read_table
from elmod_assets.curate.benchmarks import BENCHMARKS
from elmod_assets.errors import BadFile, ElmodError
from elmod_assets.evaluate.probe import probe_items
from elmod_assets.llm.messages import estimate_tokens
from elmod_assets.recipe.curation import Extract
from elmod_assets.store.job import Job
from elmod_assets.store.manifest import Check, Manifest
from elmod_assets.store.stage import Catalog, Facts, Output, Stage
from elmod_assets.tokens import bpe
from elmod_assets.tokens.mix import MIX, VALIDATION, MixFacts, stream_of
from elmod_assets.tokens.tokenizer import TOKENIZER
from elmod_assets.tokens.uses import uses_between
from elmod_assets.training.outputs import CheckpointFacts
from elmod_assets.training.phases import ANNEALED, hold_the_mix, input_of

BEATS_UNTRAINED = "beats_the_untrained_model"
BITS_PER_BYTE, UNTRAINED = "bits_per_byte", "untrained"


class EvaluationFacts(Facts):
    results: list[dict[str, Any]]  # rows of the view `evaluations`


def held_out_texts(job: Job, limit: int, other: str | None = None) -> dict[str, list[str]]:
    """About `limit` tokens of each source, from the job's mix or the one with the fingerprint `other`."""
    mix = Manifest.read(job.catalog.home.folder(MIX.name), other) if other else job.input(MIX)
    if not mix:
        raise ElmodError(f"The home has no mix {other}; change evaluation.held_out_from.")
    tokenizer = bpe.load(input_of(mix, TOKENIZER, job.catalog).file("tokenizer"))
    home, texts = job.catalog.home, dict[str, list[str]]()
    stream, longest = stream_of(mix, home), max(2, limit // 10)  # no long document may stand for its source
    for phase, (position, tokens) in MixFacts.of(mix).ranges.items():
        end, left = position + tokens, limit
        while phase.startswith(VALIDATION) and position < end and left > 0:
            for use in uses_between(mix, home, [(position, min(end, position + left))]).iter_rows(named=True):
                length = min(use["length"], longest)
                if text := tokenizer.decode(stream.read(use["position"], length).tolist()):
                    texts.setdefault(f"held_out_{use['source']}", []).append(text)
                position, left = use["position"] + use["length"], left - length
    return texts


def _given_texts(job: Job, name: str, location: str) -> list[str]:
    texts, left = [], job.recipe.evaluation.validation_tokens
    with required(location, f"evaluation.texts.{name}"):
        for record in read_table(location, Opener(job.recipe.download), Extract()):
            texts += [record.text] if record.text else []
            if (left := left - estimate_tokens(len(record.text or ""))) <= 0:
                break
        if not texts:
            raise BadFile("has no text")
    return texts


def _results(job: Job) -> Iterator[dict[str, Any]]:
    from elmod_assets.evaluate import models
    from elmod_assets.evaluate.compression import bits_per_byte
    from elmod_assets.evaluate.harness import Result, cloze_task, run_tasks
    from elmod_assets.model.weights import Weights

    settings, checkpoint = job.recipe.evaluation, job.input(ANNEALED)
    shape, tokenizer = CheckpointFacts.of(checkpoint).shape, job.input(TOKENIZER).file("tokenizer")
    items = pl.read_parquet(job.input(BENCHMARKS).file("items"), glob=False)
    texts = held_out_texts(job, settings.validation_tokens, settings.held_out_from)
    texts |= {name: _given_texts(job, name, location) for name, location in settings.texts.items()}
    cloze = {
        name: items.filter(task=task)
        for name, task in ({n: n for n in settings.files} | settings.as_cloze).items()
    }
    cloze |= probe_items(job.profile.language.probe) if settings.masking_probe else {}
    for name in (checkpoint.stage, UNTRAINED, *settings.baselines):
        job.say(f"measuring {name}")
        if name == UNTRAINED:
            subject = models.untrained(shape, job.recipe.mix.seed, tokenizer)
        elif name == checkpoint.stage:
            subject = models.ours(Weights(checkpoint.file("weights")), shape, tokenizer)
        else:
            subject = models.baseline(name)
        results = [
            Result(source, BITS_PER_BYTE, *bits_per_byte(subject, own, shape.context), None)
            for source, own in texts.items()
        ]
        own_tasks = [cloze_task(task, own, job.profile.language) for task, own in cloze.items()]
        tasks: list[Any] = [*settings.tasks, *own_tasks]
        if name != UNTRAINED and tasks:
            results += run_tasks(subject, tasks, settings)
        yield from ({"checkpoint": name, **result._asdict()} for result in results)


def _beats_untrained(results: list[dict[str, Any]], ours: str) -> Check:
    bits = {
        (row["checkpoint"], row["task"]): row["value"] for row in results if row["metric"] == BITS_PER_BYTE
    }
    worse = [
        task for (name, task), value in bits.items() if name == ours and not value < bits[UNTRAINED, task]
    ]
    description = (
        f"Training did not help on {', '.join(worse)}."
        if worse
        else "Training lowered the bits per byte of every source."
    )
    return Check(name=BEATS_UNTRAINED, passed=not worse, description=description)


def _build(job: Job) -> Output:
    results = list(_results(job))
    return Output(
        facts=EvaluationFacts(results=results), checks=[_beats_untrained(results, job.input(ANNEALED).stage)]
    )


def _settings(catalog: Catalog, _: str) -> object:
    settings, language = catalog.recipe.evaluation, catalog.profile().language
    stamps = [stamp_of(location) for location in settings.texts.values()]
    return settings.model_dump(exclude={"batch_size"}), stamps, language.cloze_prompt, language.probe


EVALUATION = Stage(
    "evaluation",
    1,
    _settings,
    _build,
    needs=(TOKENIZER, MIX, ANNEALED, BENCHMARKS),
    facts=EvaluationFacts,
    checks=(BEATS_UNTRAINED,),
    prepare=hold_the_mix,
)
