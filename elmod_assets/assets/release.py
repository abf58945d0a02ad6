"""The assets that are meant to be published: the data card and the exported models."""

import dagster as dg

from elmod_assets.assets.events import Built, Metadata
from elmod_assets.assets.factory import asset_in
from elmod_assets.assets.metadata import table
from elmod_assets.export.cards import body_of
from elmod_assets.export.models import EXPORTS, FOLDER, ExportFacts, missing_runtime, models_of

asset = asset_in("release")


@asset
def data_card(built: Built) -> Metadata:
    """Sources, filters, opt-outs, masking and the mix, as a Hugging Face card."""
    path = built.manifest.file("card")
    return {"path": dg.MetadataValue.path(path), "card": dg.MetadataValue.md(body_of(path))}


@asset
def model_exports(built: Built) -> Metadata:
    """The last checkpoint for Transformers, llama.cpp, ExecuTorch and MLX, each checked in its runtime."""
    made = {ExportFacts.of(manifest).format: manifest for manifest in built.manifests}
    left_out = [
        {"format": kind, "why": str(missing_runtime(kind) or "Not in export.formats.")}
        for kind in EXPORTS
        if kind not in made
    ]
    return {
        "models": table(models_of(built.manifests)),
        "left_out": table(left_out),
        **{kind: dg.MetadataValue.path(manifest.file(FOLDER)) for kind, manifest in made.items()},
    }
