"""The stage that measures the annealed model, beside an untrained one and any baselines."""

from collections.abc import Iterable, Iterator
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
from elmod_assets.tokens.kept import name_of
from elmod_assets.tokens.mix import MIX, VALIDATION, MixFacts, stream_of
from elmod_assets.tokens.tokenizer import TOKENIZER
from elmod_assets.tokens.uses import uses_between
from elmod_assets.training.outputs import CheckpointFacts
from elmod_assets.training.phases import ANNEALED, hold_the_mix, input_of

BEATS_UNTRAINED = "beats_the_untrained_model"
BITS_PER_BYTE = "bits_per_byte"
UNTRAINED = "untrained"


class EvaluationFacts(Facts):
    results: list[dict[str, Any]]  # rows of the view `evaluations`


def results_of(evaluations: Iterable[Manifest | None]) -> list[dict[str, Any]]:
    """Returns the results of those evaluations that exist."""
    return [row for manifest in evaluations if manifest for row in EvaluationFacts.of(manifest).results]


def held_out_texts(job: Job, limit: int, other: str | None = None) -> dict[str, list[str]]:
    """Returns about `limit` held-out tokens of each source, as text.

    They are from the job's mix, or from the one with the fingerprint `other`.
    """
    home = job.catalog.home
    mix = Manifest.read(home.folder(MIX.name), other) if other else job.input(MIX)
    if not mix:
        raise ElmodError(f"The home has no mix {other}; change evaluation.held_out_from.")
    tokenizer = bpe.load(input_of(mix, TOKENIZER, job.catalog).file("tokenizer"))
    stream = stream_of(mix, home)
    longest = max(2, limit // 10)  # no long document may stand for its source
    texts: dict[str, list[str]] = {}
    for phase, (position, tokens) in MixFacts.of(mix).ranges.items():
        if not phase.startswith(VALIDATION):
            continue
        end = position + tokens
        left = limit
        while position < end and left > 0:
            for use in uses_between(mix, home, [(position, min(end, position + left))]).iter_rows(named=True):
                length = min(use["length"], longest)
                if text := tokenizer.decode(stream.read(use["position"], length).tolist()):
                    texts.setdefault(f"held_out_{use['source']}", []).append(text)
                position = use["position"] + use["length"]
                left -= length
    return texts


def _given_texts(job: Job, name: str, location: str) -> list[str]:
    """Returns the first texts of a file in `evaluation.texts`, up to about `validation_tokens`."""
    texts = []
    left = job.recipe.evaluation.validation_tokens
    with required(location, f"evaluation.texts.{name}"):
        for record in read_table(location, Opener(job.recipe.download), Extract()):
            if record.text:
                texts.append(record.text)
            left -= estimate_tokens(len(record.text or ""))
            if left <= 0:
                break
        if not texts:
            raise BadFile("has no text")
    return texts


def _cloze_items(job: Job) -> dict[str, pl.DataFrame]:
    """Returns the items of each task that is asked as a cloze test."""
    settings = job.recipe.evaluation
    items = pl.read_parquet(job.input(BENCHMARKS).file("items"), glob=False)
    tasks = {name: name for name in settings.files} | settings.as_cloze
    by_name = {name: items.filter(task=task) for name, task in tasks.items()}
    if settings.masking_probe:
        by_name |= probe_items(job.profile.language.probe)
    return by_name


def _label(checkpoint: Manifest) -> str:
    """Returns a checkpoint's name in the results. A milestone has the one that `elmod milestones` lists."""
    if CheckpointFacts.of(checkpoint).milestone_of:
        return f"milestone {name_of(checkpoint)}"
    return checkpoint.stage


def _results(job: Job) -> Iterator[dict[str, Any]]:
    from elmod_assets.evaluate import models
    from elmod_assets.evaluate.compression import bits_per_byte
    from elmod_assets.evaluate.harness import Result, cloze_task, run_tasks
    from elmod_assets.model.weights import Weights

    settings = job.recipe.evaluation
    checkpoint = job.input(ANNEALED)
    ours = _label(checkpoint)
    shape = CheckpointFacts.of(checkpoint).shape
    tokenizer = job.input(TOKENIZER).file("tokenizer")
    texts = held_out_texts(job, settings.validation_tokens, settings.held_out_from)
    texts |= {name: _given_texts(job, name, location) for name, location in settings.texts.items()}
    cloze = _cloze_items(job)
    for name in (ours, UNTRAINED, *settings.baselines):
        job.say(f"measuring {name}")
        if name == UNTRAINED:
            subject = models.untrained(shape, job.recipe.mix.seed, tokenizer)
        elif name == ours:
            subject = models.ours(Weights(checkpoint.file("weights")), shape, tokenizer)
        else:
            subject = models.baseline(name)
        results = [
            Result(source, BITS_PER_BYTE, *bits_per_byte(subject, documents, shape.context), None)
            for source, documents in texts.items()
        ]
        tasks: list[Any] = list(settings.tasks)
        tasks += [cloze_task(task, items, job.profile.language) for task, items in cloze.items()]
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
    if worse:
        description = f"Training did not help on {', '.join(worse)}."
    else:
        description = "Training lowered the bits per byte of every source."
    return Check(name=BEATS_UNTRAINED, passed=not worse, description=description)


def _build(job: Job) -> Output:
    results = list(_results(job))
    check = _beats_untrained(results, _label(job.input(ANNEALED)))
    return Output(facts=EvaluationFacts(results=results), checks=[check])


def _settings(catalog: Catalog, _: str) -> object:
    settings = catalog.recipe.evaluation
    language = catalog.profile().language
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
