"""From a training step or a phrase back to documents and their URLs."""

from pathlib import Path
from typing import Any

import polars as pl

from elmod_assets.crawl.identity import DOC_ID
from elmod_assets.errors import ElmodError, NotBuilt
from elmod_assets.lineage.history import Lookup, uses_of
from elmod_assets.lineage.search import by_text
from elmod_assets.model.plan import METRICS
from elmod_assets.model.stream import Steps
from elmod_assets.store.manifest import Manifest
from elmod_assets.store.stage import NO_SOURCE, Catalog, Stage
from elmod_assets.tokens import bpe
from elmod_assets.tokens.allot import PHASES
from elmod_assets.tokens.mix import MIX, stream_of
from elmod_assets.tokens.tokenizer import TOKENIZER
from elmod_assets.training.phases import (
    ANNEALED,
    BASE,
    CheckpointFacts,
    input_of,
    progress_of,
    read_metrics,
    steps_of,
)

Row = dict[str, Any]
_EXCERPT_TOKENS = 64


def _unfinished(catalog: Catalog, stage: Stage) -> Path | None:
    """The metrics of a run that is at work, or has stopped."""
    try:
        path = catalog.home.scratch(stage.name) / catalog.fingerprint(stage, NO_SOURCE) / METRICS
    except NotBuilt:
        return None
    return path if path.exists() else None


def trained_mix(catalog: Catalog) -> Manifest:
    """That of the run at work, or else of the newest checkpoint, or else the one to be trained on."""
    base = None if _unfinished(catalog, BASE) else catalog.newest(BASE)
    return input_of(base, MIX, catalog) if base else catalog.need(MIX)


def losses(catalog: Catalog) -> list[Row]:
    """Of the run that `trained_mix` belongs to."""
    if path := _unfinished(catalog, BASE):
        return read_metrics(path)
    base, annealed = catalog.newest(BASE), catalog.newest(ANNEALED)
    goes_on = base and annealed and annealed.inputs[BASE.name] == base.fingerprint
    paths = [
        base and base.file("metrics"),
        annealed.file("metrics") if annealed and goes_on else _unfinished(catalog, ANNEALED),
    ]
    return [row for path in paths if path for row in read_metrics(path)]


def with_origins(catalog: Catalog, rows: list[Row]) -> list[Row]:
    """Adds where each document came from; for a derived one, where its parent did."""
    roots = [match[1] for row in rows if (match := DOC_ID.fullmatch(row["doc_id"]))]
    known = {row["doc_id"]: row for row in Lookup(catalog, list(dict.fromkeys(roots))).documents()}
    return [
        {"doc_id": row["doc_id"], "parent_id": root if root != row["doc_id"] else None}
        | {name: known.get(root, {}).get(name) for name in ("crawl", "url", "kept", "reason", "fwe_de")}
        | row
        for row, root in zip(rows, roots, strict=True)
    ]


def _steps(catalog: Catalog, mix: Manifest) -> tuple[dict[str, Steps], int]:
    """Of each phase, as they were trained or will be, and the number of the first."""
    recipe = catalog.recipe
    if not _unfinished(catalog, BASE) and (base := catalog.newest(BASE)):
        facts = CheckpointFacts.of(base)
        return steps_of(mix, facts.steps.sequences, facts.steps.context), 1 + facts.steps_before
    steps = steps_of(mix, recipe.training.batch_sequences, recipe.model.context)
    return steps, 1 + progress_of(recipe.training.continue_from)["steps"]


def trace_step(catalog: Catalog, step: int) -> list[Row]:
    """The documents that a step read, the one with the most tokens first. Steps count from 1."""
    mix = trained_mix(catalog)
    steps, first = _steps(catalog, mix)
    own = step - first
    for phase in PHASES:
        if 0 <= own < steps[phase].count:
            break
        own -= steps[phase].count
    else:
        raise ElmodError(f"There is no step {step}; training has steps {first} to {step - own - 1}.")
    stream, context = stream_of(mix, catalog.home), steps[phase].context
    tokenizer = bpe.load(input_of(mix, TOKENIZER, catalog).file("tokenizer"))
    uses, found = pl.scan_parquet(mix.file("uses"), glob=False), dict[str, Row]()
    spans = [
        (at, stream.entry_at(at), stream.entry_at(at + context - 1)) for at in steps[phase].positions(own)
    ]
    wanted = sorted({entry for _, low, high in spans for entry in range(low, high + 1)})
    entries = dict(
        zip(wanted, uses.select(pl.all().gather(wanted)).collect().iter_rows(named=True), strict=True)
    )
    for at, low, high in spans:
        for entry in (entries[number] for number in range(low, high + 1)):
            start, end = max(at, entry["position"]), min(at + context, entry["position"] + entry["length"])
            if entry["doc_id"] not in found:
                excerpt = tokenizer.decode(stream.read(start, min(end - start, _EXCERPT_TOKENS)).tolist())
                found[entry["doc_id"]] = {
                    "doc_id": entry["doc_id"],
                    "source": entry["source"],
                    "tokens": 0,
                    "excerpt": excerpt,
                }
            found[entry["doc_id"]]["tokens"] += end - start
    return with_origins(catalog, sorted(found.values(), key=lambda row: -row["tokens"]))


def trace_text(catalog: Catalog, phrase: str, limit: int) -> tuple[list[Row], bool]:
    """The documents with the phrase, each with its uses in the trained mix, and whether there are more."""
    found = by_text(catalog, phrase, limit=limit)
    rows = with_origins(catalog, found.rows)
    uses = uses_of(catalog, [row["parent_id"] or row["doc_id"] for row in rows]) if rows else []
    try:
        mix = trained_mix(catalog).fingerprint
    except NotBuilt:
        mix = None
    trained = [use for use in uses if use["mix"] == mix and use["phase"] in PHASES]
    counted = [
        row | {"times_in_mix": sum(u["times"] for u in trained if u["doc_id"] == row["doc_id"])}
        for row in rows
    ]
    return counted, found.resume is not None
