"""The stage that fine-tunes the annealed model on conversations."""

from pathlib import Path

import numpy as np

from elmod_assets.errors import ElmodError
from elmod_assets.instruct.data import INSTRUCTIONS
from elmod_assets.instruct.pack import pack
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
from elmod_assets.training.phases import ANNEALED, carrying_out, hold_the_mix

ANSWERS_IMPROVE = "held_out_loss_falls"
_WARM_UP = 0.05  # of all tokens


class TuningFacts(CheckpointFacts):
    conversations: int
    held_out: int
    too_long: int
    held_out_loss_before: float | None = None
    held_out_loss: float | None = None


def _answer_loss(weights: Path, plan: Plan, conversations: list[np.ndarray]) -> float:
    import torch

    from elmod_assets.model.loss import IGNORED
    from elmod_assets.model.weights import load_network

    network, total, count = load_network(weights, plan.shape), 0.0, 0
    for rows in conversations:
        tokens, targets = torch.tensor(rows.astype(np.int64), device=network.lm_head.weight.device)
        counted = targets[1:] != plan.pad_id
        with torch.inference_mode():
            logits = network(tokens[None, :-1])[0]
        targets = targets[1:].where(counted, IGNORED)
        total += torch.nn.functional.cross_entropy(logits, targets, reduction="sum").item()
        count += int(counted.sum())
    return total / count


def _build(job: Job) -> Output:
    settings, base, tokenizer = job.recipe.instruct, job.input(ANNEALED), job.input(TOKENIZER)
    shape, folder, seed = CheckpointFacts.of(base).shape, job.scratch(), job.recipe.mix.seed
    loaded = bpe.load(tokenizer.file("tokenizer"))
    packed = pack(job.input(INSTRUCTIONS), loaded, settings, shape.context, seed, folder)
    if not packed.sequences:
        raise ElmodError(
            f"No conversation is left to train on: {packed.counts['too_long']:,} do not fit into "
            f"{shape.context:,} tokens; add shorter ones to instruct.sources, or raise model.context."
        )
    tokens = packed.sequences * shape.context
    plan = Plan(
        str(folder),
        shape,
        Schedule("cosine", settings.max_lr, 0, 0, 0, int(_WARM_UP * tokens), tokens, None),
        packed.tokens,
        Steps(0, tokens + 1, settings.batch_sequences, shape.context),
        TokenizerFacts.of(tokenizer).pad_id,
        seed,
        settings.weight_decay,
        job.recipe.training.clip_norm,
        targets=packed.targets,
        separator_id=loaded.token_to_id(bpe.START),
        first_weights=str(base.file("weights")),
        **carrying_out(job, "instruct"),
    )
    begin_run(job.catalog, job.input(MIX))
    files = files_of(plan, launch(plan, job.recipe.training, job.trainer))
    facts = facts_of(plan, read_metrics(files["metrics"]))
    facts |= {name: packed.counts[name] for name in ("conversations", "held_out", "too_long")}
    passed, description = False, "No conversation is held out; raise instruct.validation_share."
    if packed.held_out:
        before, after = (
            _answer_loss(w, plan, packed.held_out) for w in (base.file("weights"), files["weights"])
        )
        facts |= {"held_out_loss_before": before, "held_out_loss": after}
        passed, description = (
            after < before,
            f"The loss on held-out answers went from {before:.3f} to {after:.3f}.",
        )
    return Output(
        files={name: files[name] for name in ("weights", "metrics")},
        facts=TuningFacts(**facts),
        checks=[Check(name=ANSWERS_IMPROVE, passed=passed, description=description)],
    )


def _settings(catalog: Catalog, _: str) -> object:
    settings = catalog.recipe.instruct
    weights = {name: source.weight for name, source in settings.in_use.items()}
    own = settings.model_dump(exclude={"sources", "tasks", "files", "max_answer_tokens"})
    return weights, own, *sorted(catalog.takedowns.conversations)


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
    return INSTRUCT if catalog.recipe.instruct.in_use else ANNEALED
