"""The stages that train: the stable phase, and the annealing that branches from it."""

import json
from functools import partial
from pathlib import Path
from typing import Any

from elmod_assets.errors import ElmodError
from elmod_assets.model.plan import METRICS, PROGRESS, STATE, WEIGHTS, Plan
from elmod_assets.model.schedule import Schedule
from elmod_assets.model.shape import Shape
from elmod_assets.model.stream import Steps
from elmod_assets.store.files import read_json
from elmod_assets.store.job import Job
from elmod_assets.store.manifest import Check, Manifest
from elmod_assets.store.stage import Catalog, Facts, Output, Stage
from elmod_assets.tokens.allot import ANNEAL, PHASES, STABLE
from elmod_assets.tokens.mix import MIX, MixFacts, stream_of
from elmod_assets.tokens.tokenizer import TOKENIZER, TokenizerFacts
from elmod_assets.training.launch import launch

LEARNS = "loss_is_finite_and_falls"
_HOW = {
    "micro_sequences",
    "checkpoint_steps",
    "keep_checkpoints",
    "shard_over",
    "compile",
    "checkpoint_activations",
    "peak_tflops",
}
_WHERE = {"processes", "launch_prefix", "torchrun_options"}


class CheckpointFacts(Facts):
    shape: Shape
    parameters: int
    steps: Steps
    steps_before: int
    last_step: int
    tokens: int
    loss: float
    tokens_per_second: float
    utilization: float
    tensorboard: str  # a folder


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


def progress_of(checkpoint: str | None) -> dict[str, int]:
    if checkpoint and not Path(checkpoint, PROGRESS).is_file():
        raise ElmodError(
            f"{checkpoint} is no checkpoint; set training.continue_from to a base checkpoint's "
            "`state` folder."
        )
    return read_json(Path(checkpoint, PROGRESS)) if checkpoint else {"steps": 0, "tokens": 0}


def carrying_out(job: Job, phase: str) -> dict[str, Any]:
    """The part of a plan that does not change what is learnt."""
    board = job.catalog.home.path / "tensorboard" / f"{phase}-{job.fingerprint[:8]}"
    return job.recipe.training.model_dump(include=_HOW) | {"tensorboard": str(board)}


def plan_of(job: Job, phase: str) -> Plan:
    catalog, settings, steps = job.catalog, job.recipe.training, _steps(job.catalog)
    stable, anneal = (steps[p].count * steps[p].sequences * steps[p].context for p in PHASES)
    stable += progress_of(settings.continue_from)["tokens"]
    schedule = Schedule(
        settings.schedule,
        settings.max_lr,
        settings.power_a,
        settings.power_b,
        settings.batch_sequences,
        warmup_tokens=min(settings.warmup_tokens, stable // 10),
        total_tokens=stable + anneal,
        anneal_from=stable if settings.anneal_lr else None,
    )
    start = str(job.input(BASE).checked(STATE)) if phase == ANNEAL else settings.continue_from
    return Plan(
        str(job.scratch()),
        shape_of(catalog),
        schedule,
        stream_of(job.input(MIX), catalog.home),
        steps[phase],
        TokenizerFacts.of(job.input(TOKENIZER)).pad_id,
        job.recipe.mix.seed,
        settings.weight_decay,
        settings.clip_norm,
        start,
        steps_before=progress_of(start)["steps"],
        tokens_before=progress_of(start)["tokens"],
        **carrying_out(job, phase),
    )


def read_metrics(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text("utf-8").split("\n")[:-1]]


def _mean(rows: list[dict[str, Any]], name: str) -> float:
    return sum(row[name] for row in rows) / len(rows)


def facts_of(plan: Plan, rows: list[dict[str, Any]]) -> dict[str, Any]:
    return {
        "shape": vars(plan.shape),
        "parameters": plan.shape.parameters,
        "steps": vars(plan.steps),
        "steps_before": plan.steps_before,
        "last_step": rows[-1]["step"],
        "tokens": rows[-1]["tokens"],
        "loss": _mean(rows[-max(1, len(rows) // 10) :], "loss"),
        "tokens_per_second": len(rows) / sum(1 / row["tokens_per_second"] for row in rows),
        "utilization": _mean(rows, "utilization"),
        "tensorboard": plan.tensorboard,
    }


def hold_the_mix(job: Job) -> None:
    """A crawl that arrives during training does not change what this run anneals and evaluates."""
    job.catalog.reload()
    job.catalog.hold(job.input(MIX))


def _build(phase: str, job: Job) -> Output:
    plan = plan_of(job, phase)
    folder = Path(plan.folder)
    launch(plan, job.recipe.training, job.trainer)
    rows = read_metrics(folder / METRICS)
    from_the_start = (read_metrics(job.input(BASE).file("metrics")) if phase == ANNEAL else []) + rows
    tenth = max(1, len(from_the_start) // 10)
    first, last = _mean(from_the_start[:tenth], "loss"), _mean(rows[-tenth:], "loss")
    facts = CheckpointFacts(**facts_of(plan, rows) | {"loss": last})
    files = {"weights": folder / WEIGHTS, "metrics": folder / METRICS, STATE: max(folder.glob("step-*"))}
    check = Check(
        name=LEARNS, passed=last < first, description=f"The loss went from {first:.3f} to {last:.3f}."
    )
    return Output(files=files, facts=facts, checks=[check])


def _settings(phase: str, catalog: Catalog, _: str) -> object:
    recipe = catalog.recipe
    unused = _HOW | _WHERE | ({"anneal_lr"} if phase == STABLE else set())
    return recipe.model, recipe.mix.seed, recipe.training.model_dump(exclude=unused)


def _stage(name: str, phase: str, *needs: Stage) -> Stage:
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
    )


def input_of(checkpoint: Manifest, stage: Stage, catalog: Catalog) -> Manifest:
    """What it was trained from, which may no longer be the recipe's current output."""
    found = catalog.input_of(checkpoint, stage)
    if not found:
        raise ElmodError(f"The {stage.name} that {checkpoint.stage} was made from is gone; run `elmod run`.")
    return found


BASE = _stage("base_checkpoint", STABLE)
ANNEALED = _stage("annealed_checkpoint", ANNEAL, BASE)
