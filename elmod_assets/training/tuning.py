"""The stage that fine-tunes the annealed model on conversations."""

from pathlib import Path

import numpy as np

from elmod_assets.errors import ElmodError
from elmod_assets.instruct.data import INSTRUCTIONS
from elmod_assets.instruct.pack import Packed, pack
from elmod_assets.model.plan import Plan
from elmod_assets.model.schedule import Schedule
from elmod_assets.model.stream import Steps
from elmod_assets.store.job import Job
from elmod_assets.store.manifest import Check
from elmod_assets.store.stage import Catalog, Output, Stage
from elmod_assets.tokens import bpe
from elmod_assets.tokens.kept import begin_run, end_run
from elmod_assets.tokens.mix import MIX
from elmod_assets.tokens.tokenizer import TOKENIZER, TokenizerFacts
from elmod_assets.training.launch import launch
from elmod_assets.training.outputs import CheckpointFacts, facts_of, files_of, read_metrics
from elmod_assets.training.phases import ANNEALED, hold_the_mix, runtime_settings

ANSWERS_IMPROVE = "held_out_loss_falls"
_WARM_UP = 0.05  # of all tokens


class TuningFacts(CheckpointFacts):
    conversations: int
    held_out: int
    too_long: int
    held_out_loss_before: float | None = None
    held_out_loss: float | None = None


def _answer_loss(weights: Path, plan: Plan, conversations: list[np.ndarray]) -> float:
    """Returns the mean loss of these weights over the tokens of the conversations' answers."""
    import torch

    from elmod_assets.model.loss import IGNORED
    from elmod_assets.model.weights import load_network

    network = load_network(weights, plan.shape)
    total = 0.0
    count = 0
    for rows in conversations:
        tokens, targets = torch.tensor(rows.astype(np.int64), device=network.lm_head.weight.device)
        counted = targets[1:] != plan.pad_id
        with torch.inference_mode():
            logits = network(tokens[None, :-1])[0]
        targets = targets[1:].where(counted, IGNORED)
        total += torch.nn.functional.cross_entropy(logits, targets, reduction="sum").item()
        count += int(counted.sum())
    return total / count


def _plan(job: Job, packed: Packed, separator_id: int) -> Plan:
    settings = job.recipe.instruct
    base = job.input(ANNEALED)
    shape = CheckpointFacts.of(base).shape
    tokens = packed.sequences * shape.context
    schedule = Schedule(
        "cosine",
        settings.max_lr,
        power_a=0,
        power_b=0,
        batch_sequences=0,
        warmup_tokens=int(_WARM_UP * tokens),
        total_tokens=tokens,
        anneal_from=None,
    )
    return Plan(
        folder=str(job.scratch()),
        shape=shape,
        schedule=schedule,
        stream=packed.tokens,
        steps=Steps(0, tokens + 1, settings.batch_sequences, shape.context),
        pad_id=TokenizerFacts.of(job.input(TOKENIZER)).pad_id,
        seed=job.recipe.mix.seed,
        weight_decay=settings.weight_decay,
        clip_norm=job.recipe.training.clip_norm,
        targets=packed.targets,
        separator_id=separator_id,
        first_weights=str(base.file("weights")),
        **runtime_settings(job, "instruct"),
    )


def _answers_improve(facts: TuningFacts) -> Check:
    before, after = facts.held_out_loss_before, facts.held_out_loss
    if before is None or after is None:
        description = "No conversation is held out; raise instruct.validation_share."
        return Check(name=ANSWERS_IMPROVE, passed=False, description=description)
    description = f"The loss on held-out answers went from {before:.3f} to {after:.3f}."
    return Check(name=ANSWERS_IMPROVE, passed=after < before, description=description)


def _build(job: Job) -> Output:
    recipe = job.recipe
    base = job.input(ANNEALED)
    context = CheckpointFacts.of(base).shape.context
    tokenizer = bpe.load(job.input(TOKENIZER).file("tokenizer"))
    packed = pack(
        job.input(INSTRUCTIONS), tokenizer, recipe.instruct, context, recipe.mix.seed, job.scratch()
    )
    if not packed.sequences:
        raise ElmodError(
            f"No conversation is left to train on: {packed.counts['too_long']:,} do not fit into "
            f"{context:,} tokens; add shorter ones to instruct.sources, or raise model.context."
        )
    plan = _plan(job, packed, tokenizer.token_to_id(bpe.START))
    begin_run(job.catalog, job.input(MIX))
    files = files_of(plan, launch(plan, recipe.training, job.trainer))
    facts = TuningFacts(
        **facts_of(plan, read_metrics(files["metrics"])),
        conversations=packed.counts["conversations"],
        held_out=packed.counts["held_out"],
        too_long=packed.counts["too_long"],
    )
    if packed.held_out:
        facts.held_out_loss_before = _answer_loss(base.file("weights"), plan, packed.held_out)
        facts.held_out_loss = _answer_loss(files["weights"], plan, packed.held_out)
    stored = {"weights": files["weights"], "metrics": files["metrics"]}
    return Output(files=stored, facts=facts, checks=[_answers_improve(facts)])


def _settings(catalog: Catalog, _: str) -> object:
    settings = catalog.recipe.instruct
    weights = {name: source.weight for name, source in settings.in_use.items()}
    learning = settings.model_dump(exclude={"sources", "tasks", "files", "max_answer_tokens"})
    return weights, learning, *sorted(catalog.takedowns.conversations)


INSTRUCT = Stage(
    "instruct_checkpoint",
    1,
    _settings,
    _build,
    needs=(TOKENIZER, MIX, ANNEALED, INSTRUCTIONS),
    facts=TuningFacts,
    checks=(ANSWERS_IMPROVE,),
    prepare=hold_the_mix,
    finish=lambda job: end_run(job.catalog),
)


def last_phase(catalog: Catalog) -> Stage:
    """Returns the stage whose checkpoint is the recipe's final model."""
    return INSTRUCT if catalog.recipe.instruct.in_use else ANNEALED
