"""The stages that train: the stable phase, and the annealing that branches from it."""

import math
from functools import partial
from pathlib import Path
from typing import Any

from elmod_assets.errors import ElmodError
from elmod_assets.model.plan import PROGRESS, STATE, Plan, Progress
from elmod_assets.model.schedule import Schedule
from elmod_assets.model.shape import Shape
from elmod_assets.model.stream import Steps
from elmod_assets.store.job import Job
from elmod_assets.store.manifest import Check, Manifest
from elmod_assets.store.stage import Catalog, Output, Stage
from elmod_assets.tokens.allot import ANNEAL, PHASES, STABLE
from elmod_assets.tokens.kept import (
    BASE_NAME,
    begin_run,
    end_run,
    kept_base,
    learning_settings,
    milestone,
    optimizer_of,
)
from elmod_assets.tokens.mix import MIX, VALIDATION, MixFacts, stable_digest, stream_of
from elmod_assets.tokens.tokenizer import TOKENIZER, TokenizerFacts
from elmod_assets.training.launch import launch
from elmod_assets.training.milestones import storing_milestones
from elmod_assets.training.outputs import CheckpointFacts, facts_of, files_of, mean, read_metrics
from elmod_assets.training.skipped import write_skipped

LEARNS = "loss_is_finite_and_falls"
_VOCABULARY_MULTIPLE = 64  # matrix products are fastest at such sizes
_RUNTIME_SETTINGS = {
    "micro_sequences",
    "checkpoint_steps",
    "keep_checkpoints",
    "held_out_steps",
    "device",
    "processes",
    "shard_over",
    "compile",
    "checkpoint_activations",
    "peak_tflops",
}


def shape_of(catalog: Catalog) -> Shape:
    """Returns the shape of the recipe's model, with the tokenizer's vocabulary padded."""
    vocab_size = TokenizerFacts.of(catalog.need(TOKENIZER)).vocab_size
    padded = math.ceil(vocab_size / _VOCABULARY_MULTIPLE) * _VOCABULARY_MULTIPLE
    return Shape(padded, **catalog.recipe.model.model_dump(exclude={"preset"}))


def steps_of(mix: Manifest, sequences: int, context: int) -> dict[str, Steps]:
    """Returns the training steps of each phase of the mix."""
    return {
        phase: Steps(start, tokens, sequences, context)
        for phase, (start, tokens) in MixFacts.of(mix).ranges.items()
        if phase in PHASES
    }


def _checked_steps(catalog: Catalog) -> dict[str, Steps]:
    """Returns the steps of each phase, and refuses a mix in which one has none."""
    recipe = catalog.recipe
    by_phase = steps_of(catalog.need(MIX), recipe.training.batch_sequences, recipe.model.context)
    for phase, steps in by_phase.items():
        if not steps.count:
            raise ElmodError(
                f"The {phase} phase of the mix has {steps.tokens:,} tokens, but one step takes "
                f"{steps.sequences * steps.context:,}; add text, or lower training.batch_sequences."
            )
    return by_phase


def progress_of(checkpoint: str | None) -> Progress:
    """Returns how far a checkpoint was trained. Without a checkpoint, that is zero steps."""
    if not checkpoint:
        return Progress(0, 0)
    if not Path(checkpoint, PROGRESS).is_file():
        raise ElmodError(
            f"{checkpoint} is no checkpoint; set training.continue_from to a base checkpoint's "
            "`state` folder."
        )
    return Progress.read(Path(checkpoint))


def runtime_settings(job: Job, phase: str) -> dict[str, Any]:
    """Returns the fields of a `Plan` that say how training runs, and do not change what is learnt."""
    board = job.catalog.home.path / "tensorboard" / f"{phase}-{job.fingerprint[:8]}"
    return job.recipe.training.model_dump(include=_RUNTIME_SETTINGS) | {"tensorboard": str(board)}


def _tokens(steps: Steps) -> int:
    return steps.count * steps.sequences * steps.context


def _schedule(job: Job, phase: str, steps: Steps, tokens_before: int) -> Schedule:
    """Returns the learning rate's schedule for a phase.

    The curve follows from the whole stable phase alone. Annealing leaves it wherever its base stands.
    """
    settings = job.recipe.training
    if phase == ANNEAL:
        base = CheckpointFacts.of(job.input(BASE))
        trained = (base.last_step - base.steps_before) * base.steps.sequences * base.steps.context
        stable_tokens = _tokens(base.steps)
        stable_start = base.tokens - trained
    else:
        stable_tokens = _tokens(steps)
        stable_start = tokens_before
    return Schedule(
        settings.schedule,
        settings.max_lr,
        settings.power_a,
        settings.power_b,
        settings.batch_sequences,
        warmup_tokens=min(settings.warmup_tokens, (stable_start + stable_tokens) // 10),
        total_tokens=stable_start + round(stable_tokens / (1 - job.recipe.mix.anneal_share)),
        anneal_from=tokens_before if phase == ANNEAL and settings.anneal_lr else None,
        anneal_to=tokens_before + _tokens(steps),
    )


def _held_out(mix: Manifest, most_tokens: int) -> dict[str, tuple[int, int]]:
    """Returns for each source the first position and the length of the held-out tokens to measure on."""
    return {
        phase.removeprefix(f"{VALIDATION}:"): (start, min(tokens, most_tokens))
        for phase, (start, tokens) in MixFacts.of(mix).ranges.items()
        if phase not in PHASES
    }


def plan_of(job: Job, phase: str) -> Plan:
    catalog = job.catalog
    settings = job.recipe.training
    steps = _checked_steps(catalog)[phase]
    start = str(job.input(BASE).checked(STATE)) if phase == ANNEAL else settings.continue_from
    before = progress_of(start)
    if phase == ANNEAL and CheckpointFacts.of(job.input(BASE)).shape != shape_of(catalog):
        raise ElmodError("training.anneal_from names a model of another shape; set `model` as it was.")
    return Plan(
        folder=str(job.scratch()),
        shape=shape_of(catalog),
        schedule=_schedule(job, phase, steps, before.tokens),
        stream=stream_of(job.input(MIX), catalog.home),
        steps=steps,
        pad_id=TokenizerFacts.of(job.input(TOKENIZER)).pad_id,
        seed=job.recipe.mix.seed,
        weight_decay=settings.weight_decay,
        clip_norm=settings.clip_norm,
        start_from=start,
        skipped=write_skipped(job),
        optimizer=before.optimizer if start else optimizer_of(catalog),
        fp8=settings.fp8,
        held_out=_held_out(job.input(MIX), settings.held_out_tokens),
        milestone_steps=settings.milestone_steps if phase == STABLE else None,
        steps_before=before.steps,
        tokens_before=before.tokens,
        **runtime_settings(job, phase),
    )


def hold_the_mix(job: Job) -> None:
    """Fixes the job's mix and tokenizer, so that later stages use the same even if new crawls arrive."""
    job.catalog.reload()
    for stage in (TOKENIZER, MIX):
        job.catalog.hold(job.input(stage))


def _build(phase: str, job: Job) -> Output:
    if wanted := job.recipe.training.anneal_from:
        milestone(job.catalog, wanted)  # this stage only runs if it is missing, and the call says why
    plan = plan_of(job, phase)
    begin_run(job.catalog, job.input(MIX))
    with storing_milestones(job, plan):
        checkpoint = launch(plan, job.recipe.training, job.trainer)
    files = files_of(plan, checkpoint)
    rows = read_metrics(files["metrics"])
    from_the_start = (read_metrics(job.input(BASE).file("metrics")) if phase == ANNEAL else []) + rows
    tenth = max(1, len(from_the_start) // 10)
    first = mean(from_the_start[:tenth], "loss")
    last = mean(rows[-tenth:], "loss")
    facts = CheckpointFacts(**facts_of(plan, rows) | {"loss": last})
    check = Check(
        name=LEARNS, passed=last < first, description=f"The loss went from {first:.3f} to {last:.3f}."
    )
    return Output(files=files, facts=facts, checks=[check])


def _settings(phase: str, catalog: Catalog, _: str) -> object:
    recipe = catalog.recipe
    settings = learning_settings(catalog)
    if phase == ANNEAL:
        settings["anneal_lr"] = recipe.training.anneal_lr
    elif recipe.training.anneal_from:  # no other base checkpoint may stand in for a missing milestone
        settings["anneal_from"] = recipe.training.anneal_from
    return recipe.model, recipe.mix.seed, settings


def _digest_for_base(needed: Manifest) -> str:
    """Makes the base checkpoint depend on the mix's stable phase only, and not on its annealing."""
    return stable_digest(needed) if needed.stage == MIX.name else needed.digest


def _end_unless_tuned(job: Job) -> None:
    if not job.recipe.instruct.in_use:
        end_run(job.catalog)


def _stage(name: str, phase: str, *needs: Stage, **hooks: Any) -> Stage:
    return Stage(
        name,
        1,
        partial(_settings, phase),
        partial(_build, phase),
        needs=(TOKENIZER, MIX, *needs),
        facts=CheckpointFacts,
        checks=(LEARNS,),
        prepare=hold_the_mix,
        **hooks,
    )


def input_of(checkpoint: Manifest, stage: Stage, catalog: Catalog) -> Manifest:
    """Returns what a checkpoint was made from, which may no longer be the recipe's current output."""
    found = catalog.input_of(checkpoint, stage)
    if not found:
        raise ElmodError(f"The {stage.name} that {checkpoint.stage} was made from is gone; run `elmod run`.")
    return found


BASE = _stage(BASE_NAME, STABLE, kept=kept_base, digest_of=_digest_for_base)
ANNEALED = _stage("annealed_checkpoint", ANNEAL, BASE, finish=_end_unless_tuned)
