"""The stages that train: the stable phase, and the annealing that branches from it."""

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
_HOW = {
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
    # Matrix products are fastest at multiples of 64.
    return Shape(
        -(-TokenizerFacts.of(catalog.need(TOKENIZER)).vocab_size // 64) * 64,
        **catalog.recipe.model.model_dump(exclude={"preset"}),
    )


def steps_of(mix: Manifest, sequences: int, context: int) -> dict[str, Steps]:
    return {
        phase: Steps(start, tokens, sequences, context)
        for phase, (start, tokens) in MixFacts.of(mix).ranges.items()
        if phase in PHASES
    }


def _steps(catalog: Catalog) -> dict[str, Steps]:
    steps = steps_of(catalog.need(MIX), catalog.recipe.training.batch_sequences, catalog.recipe.model.context)
    for phase, own in steps.items():
        if not own.count:
            raise ElmodError(
                f"The {phase} phase of the mix has {own.tokens:,} tokens, but one step takes "
                f"{own.sequences * own.context:,}; "
                "add text, or lower training.batch_sequences."
            )
    return steps


def progress_of(checkpoint: str | None) -> Progress:
    if checkpoint and not Path(checkpoint, PROGRESS).is_file():
        raise ElmodError(
            f"{checkpoint} is no checkpoint; set training.continue_from to a base checkpoint's "
            "`state` folder."
        )
    return Progress.read(Path(checkpoint)) if checkpoint else Progress(0, 0)


def carrying_out(job: Job, phase: str) -> dict[str, Any]:
    """The part of a plan that does not change what is learnt."""
    board = job.catalog.home.path / "tensorboard" / f"{phase}-{job.fingerprint[:8]}"
    return job.recipe.training.model_dump(include=_HOW) | {"tensorboard": str(board)}


def _tokens(steps: Steps) -> int:
    return steps.count * steps.sequences * steps.context


def _schedule(job: Job, phase: str, steps: Steps, tokens_before: int) -> Schedule:
    """The curve follows from the whole stable phase alone. Annealing leaves it wherever its base stands."""
    settings, stable, begins = job.recipe.training, steps, tokens_before
    if phase == ANNEAL:
        base = CheckpointFacts.of(job.input(BASE))
        trained = (base.last_step - base.steps_before) * base.steps.sequences * base.steps.context
        stable, begins = base.steps, base.tokens - trained
    return Schedule(
        settings.schedule,
        settings.max_lr,
        settings.power_a,
        settings.power_b,
        settings.batch_sequences,
        warmup_tokens=min(settings.warmup_tokens, (begins + _tokens(stable)) // 10),
        total_tokens=begins + round(_tokens(stable) / (1 - job.recipe.mix.anneal_share)),
        anneal_from=tokens_before if phase == ANNEAL and settings.anneal_lr else None,
        anneal_to=tokens_before + _tokens(steps),
    )


def _held_out(mix: Manifest, most_tokens: int) -> dict[str, tuple[int, int]]:
    return {
        phase.removeprefix(f"{VALIDATION}:"): (start, min(tokens, most_tokens))
        for phase, (start, tokens) in MixFacts.of(mix).ranges.items()
        if phase not in PHASES
    }


def plan_of(job: Job, phase: str) -> Plan:
    catalog, settings, steps = job.catalog, job.recipe.training, _steps(job.catalog)[phase]
    start = str(job.input(BASE).checked(STATE)) if phase == ANNEAL else settings.continue_from
    before = progress_of(start)
    if phase == ANNEAL and CheckpointFacts.of(job.input(BASE)).shape != shape_of(catalog):
        raise ElmodError("training.anneal_from names a model of another shape; set `model` as it was.")
    return Plan(
        str(job.scratch()),
        shape_of(catalog),
        _schedule(job, phase, steps, before.tokens),
        stream_of(job.input(MIX), catalog.home),
        steps,
        TokenizerFacts.of(job.input(TOKENIZER)).pad_id,
        job.recipe.mix.seed,
        settings.weight_decay,
        settings.clip_norm,
        start,
        skipped=write_skipped(job),
        optimizer=before.optimizer if start else optimizer_of(catalog),
        fp8=settings.fp8,
        held_out=_held_out(job.input(MIX), settings.held_out_tokens),
        milestone_steps=settings.milestone_steps if phase == STABLE else None,
        steps_before=before.steps,
        tokens_before=before.tokens,
        **carrying_out(job, phase),
    )


def hold_the_mix(job: Job) -> None:
    """When the training run has ended, what is evaluated and exported is still its model."""
    job.catalog.reload()
    for stage in (TOKENIZER, MIX):
        job.catalog.hold(job.input(stage))


def _build(phase: str, job: Job) -> Output:
    if wanted := job.recipe.training.anneal_from:
        milestone(job.catalog, wanted)  # says why there is none
    plan = plan_of(job, phase)
    begin_run(job.catalog, job.input(MIX))
    with storing_milestones(job, plan):
        checkpoint = launch(plan, job.recipe.training, job.trainer)
    files = files_of(plan, checkpoint)
    rows = read_metrics(files["metrics"])
    from_the_start = (read_metrics(job.input(BASE).file("metrics")) if phase == ANNEAL else []) + rows
    tenth = max(1, len(from_the_start) // 10)
    first, last = mean(from_the_start[:tenth], "loss"), mean(rows[-tenth:], "loss")
    facts = CheckpointFacts(**facts_of(plan, rows) | {"loss": last})
    check = Check(
        name=LEARNS, passed=last < first, description=f"The loss went from {first:.3f} to {last:.3f}."
    )
    return Output(files=files, facts=facts, checks=[check])


def _settings(phase: str, catalog: Catalog, _: str) -> object:
    recipe, training = catalog.recipe, catalog.recipe.training
    settings = learning_settings(catalog) | ({"anneal_lr": training.anneal_lr} if phase == ANNEAL else {})
    missing = {"anneal_from": training.anneal_from} if phase == STABLE and training.anneal_from else {}
    return recipe.model, recipe.mix.seed, settings | missing


def _digest_for_base(needed: Manifest) -> str:
    return stable_digest(needed) if needed.stage == MIX.name else needed.digest


def _end_unless_tuned(job: Job) -> None:
    if not job.recipe.instruct.in_use:
        end_run(job.catalog)


def _stage(name: str, phase: str, *needs: Stage, **hooks: Any) -> Stage:
    settings, build = partial(_settings, phase), partial(_build, phase)
    return Stage(
        name,
        1,
        settings,
        build,
        needs=(TOKENIZER, MIX, *needs),
        facts=CheckpointFacts,
        checks=(LEARNS,),
        prepare=hold_the_mix,
        **hooks,
    )


def input_of(checkpoint: Manifest, stage: Stage, catalog: Catalog) -> Manifest:
    """What it was trained from, which may no longer be the recipe's current output."""
    found = catalog.input_of(checkpoint, stage)
    if not found:
        raise ElmodError(f"The {stage.name} that {checkpoint.stage} was made from is gone; run `elmod run`.")
    return found


BASE = _stage(BASE_NAME, STABLE, kept=kept_base, digest_of=_digest_for_base)
ANNEALED = _stage("annealed_checkpoint", ANNEAL, BASE, finish=_end_unless_tuned)
