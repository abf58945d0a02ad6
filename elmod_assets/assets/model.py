"""The assets that train and evaluate the model."""

import dagster as dg

from elmod_assets import plots
from elmod_assets.assets.events import Built, Metadata
from elmod_assets.assets.factory import asset_in
from elmod_assets.assets.metadata import image, table
from elmod_assets.evaluate.stage import BITS_PER_BYTE, EvaluationFacts
from elmod_assets.lineage.address import explorer_url
from elmod_assets.model.plan import STATE
from elmod_assets.training.outputs import CheckpointFacts, read_metrics
from elmod_assets.training.phases import ANNEALED
from elmod_assets.training.tuning import TuningFacts

asset = asset_in("model")


def _checkpoint(built: Built) -> Metadata:
    manifest = built.manifest
    facts = CheckpointFacts.of(manifest)
    rows = read_metrics(manifest.file("metrics"))
    curve = plots.curve("Loss", [row["step"] for row in rows], [row["loss"] for row in rows], "step")
    stored = [name for name in (STATE, "weights") if name in manifest.files]
    return {
        "loss_plot": image(curve),
        "parameters": facts.parameters,
        "last_step": facts.last_step,
        "tokens": facts.tokens,
        "loss": round(facts.loss, 3),
        "tokens_per_second": round(facts.tokens_per_second, 3),
        "utilization": round(facts.utilization, 3),
        **{name: dg.MetadataValue.path(manifest.file(name)) for name in stored},
        "tensorboard": dg.MetadataValue.path(facts.tensorboard),
        "explorer": dg.MetadataValue.url(f"{explorer_url(built.catalog.home)}/training"),
    }


@asset
def base_checkpoint(built: Built) -> Metadata:
    """The model at the end of the stable phase."""
    return _checkpoint(built)


@asset
def annealed_checkpoint(built: Built) -> Metadata:
    """The base checkpoint, trained on through the annealing mix while the learning rate falls to zero."""
    return _checkpoint(built)


@asset
def instruct_checkpoint(built: Built) -> Metadata:
    """The annealed model, fine-tuned on the assistant's turns of the conversations."""
    names = {"conversations", "too_long", "held_out", "held_out_loss_before", "held_out_loss"}
    figures = TuningFacts.of(built.manifest).model_dump(include=names, exclude_none=True)
    return _checkpoint(built) | {name: round(value, 3) for name, value in figures.items()}


@asset
def instruct_evaluation(built: Built) -> Metadata:
    """TruthfulQA, GSM8K, IFEval and the like, asked through the chat template."""
    return {"results": table(EvaluationFacts.of(built.manifest).results)}


@asset
def evaluation(built: Built) -> Metadata:
    """lm-eval's cloze tasks, and bits per byte on held-out text beside an untrained model's."""
    results = EvaluationFacts.of(built.manifest).results
    bits = {
        f"{row['task']}, {row['checkpoint']}": row["value"]
        for row in results
        if row["metric"] == BITS_PER_BYTE
    }
    ours = {
        f"{row['task']}/{row['metric']}": round(row["value"], 4)
        for row in results
        if row["checkpoint"] == ANNEALED.name
    }
    return {
        "results": table(results),
        "bits_plot": image(plots.bars("Bits per byte", dict(sorted(bits.items())))),
        **ours,
    }
