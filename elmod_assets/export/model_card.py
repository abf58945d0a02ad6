"""The card of an exported model: what it is, its files, its results, and its data."""

from pathlib import Path
from typing import Any

from elmod_assets.evaluate.chat_stage import CHAT_EVALUATION
from elmod_assets.evaluate.stage import EVALUATION, results_of
from elmod_assets.export.cards import body_of, origin_of, render
from elmod_assets.export.data_card import DATA_CARD
from elmod_assets.instruct.data import INSTRUCTIONS, kept_by_source
from elmod_assets.store.job import Job
from elmod_assets.store.manifest import Manifest
from elmod_assets.store.stage import Catalog
from elmod_assets.training.outputs import CheckpointFacts
from elmod_assets.training.phases import ANNEALED
from elmod_assets.training.tuning import INSTRUCT


def _evaluations(catalog: Catalog) -> list[Manifest]:
    return list(filter(None, map(catalog.find, (EVALUATION, CHAT_EVALUATION))))


def card_inputs(catalog: Catalog) -> object:
    """Returns what the card says beyond the checkpoint, for the export's fingerprint."""
    evaluations = [manifest.fingerprint for manifest in _evaluations(catalog)]
    data_card = catalog.find(DATA_CARD)
    licences = [source.licence for source in catalog.recipe.instruct.in_use.values()]
    return evaluations, data_card.digest if data_card else None, licences


def write_card(job: Job, checkpoint: Manifest, kind: str, models: list[dict[str, Any]], path: Path) -> None:
    catalog = job.catalog
    sources = job.recipe.instruct.sources
    kept = kept_by_source(job.input(INSTRUCTIONS)) if checkpoint.stage == INSTRUCT.name else {}
    facts = {
        "kind": kind,
        "models": models,
        "language": job.profile.language.code,
        "base": CheckpointFacts.of(job.input(ANNEALED)),
        "is_annealed": job.input(ANNEALED).stage == ANNEALED.name,
        "results": results_of(_evaluations(catalog)),
        "conversations": [
            (name, *origin_of(sources[name].paths, sources[name].licence), count, sources[name].weight)
            for name, count in kept.items()
        ],
    }
    data = catalog.find(DATA_CARD)
    # The data card goes one level of headings down.
    appendix = f"\n{body_of(data.checked('card'))}".replace("\n#", "\n##") if data else ""
    path.write_text(render("model_card", facts) + appendix, encoding="utf-8")
