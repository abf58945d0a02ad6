"""From a training step or a phrase back to documents and their URLs."""

from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from elmod_assets.crawl.identity import DOC_ID
from elmod_assets.errors import ElmodError, NotBuilt
from elmod_assets.lineage.history import Lookup, uses_of
from elmod_assets.lineage.search import by_text
from elmod_assets.lineage.withholding import repeats_taken
from elmod_assets.model.plan import METRICS
from elmod_assets.model.stream import Steps
from elmod_assets.store.manifest import Manifest
from elmod_assets.store.stage import NO_SOURCE, Catalog, Stage
from elmod_assets.tokens import bpe
from elmod_assets.tokens.allot import PHASES
from elmod_assets.tokens.mix import MIX, stream_of
from elmod_assets.tokens.tokenizer import TOKENIZER
from elmod_assets.tokens.uses import uses_between
from elmod_assets.training.outputs import CheckpointFacts, read_metrics
from elmod_assets.training.phases import ANNEALED, BASE, input_of, progress_of, steps_of

Row = dict[str, Any]
_EXCERPT_TOKENS = 64


def _unfinished(catalog: Catalog, stage: Stage) -> Path | None:
    """The metrics of a run that is at work, or has stopped."""
    try:
        path = catalog.home.scratch(stage.name) / catalog.fingerprint(stage, NO_SOURCE) / METRICS
    except NotBuilt:
        return None
    return path if path.exists() else None


class _Phase(NamedTuple):
    name: str
    mix: Manifest
    steps: Steps
    first: int  # the number of its first step
    last: int


def _checkpoints(catalog: Catalog) -> tuple[Manifest | None, Manifest | None]:
    """The base and the annealed checkpoint of the run at work, or else of the newest, where it has them."""
    base = None if _unfinished(catalog, BASE) else catalog.newest(BASE)
    annealed = catalog.newest(ANNEALED)
    return base, annealed if base and annealed and annealed.inputs[BASE.name] == base.fingerprint else None


def _phases(catalog: Catalog) -> list[_Phase]:
    """As they were trained, or will be."""
    recipe, found = catalog.recipe, list[_Phase]()
    for name, checkpoint in zip(PHASES, _checkpoints(catalog), strict=True):
        if checkpoint:
            facts, mix = CheckpointFacts.of(checkpoint), input_of(checkpoint, MIX, catalog)
            found.append(_Phase(name, mix, facts.steps, facts.steps_before + 1, facts.last_step))
            continue
        mix = (catalog.find(MIX) or found[-1].mix) if found else catalog.need(MIX)
        before = found[-1].last if found else progress_of(recipe.training.continue_from).steps
        steps = steps_of(mix, recipe.training.batch_sequences, recipe.model.context)[name]
        found.append(_Phase(name, mix, steps, before + 1, before + steps.count))
    return found


def losses(catalog: Catalog) -> list[Row]:
    """Of the run at work, or else of the newest."""
    if path := _unfinished(catalog, BASE):
        return read_metrics(path)
    base, annealed = _checkpoints(catalog)
    paths = [
        base and base.file("metrics"),
        annealed.file("metrics") if annealed else _unfinished(catalog, ANNEALED),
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


def trace_step(catalog: Catalog, step: int) -> list[Row]:
    """The documents that a step read, the one with the most tokens first. Steps count from 1."""
    phases = _phases(catalog)
    if not (phase := next((own for own in phases if own.first <= step <= own.last), None)):
        raise ElmodError(
            f"There is no step {step}; training has steps {phases[0].first} to {phases[-1].last}."
        )
    mix, context = phase.mix, phase.steps.context
    stream, positions = stream_of(mix, catalog.home), phase.steps.positions(step - phase.first)
    tokenizer = bpe.load(input_of(mix, TOKENIZER, catalog).file("tokenizer"))
    uses, found = uses_between(mix, catalog.home, [(at, at + context) for at in positions]), dict[str, Row]()
    for at in positions:
        overlaps = (pl.col("position") < at + context) & (pl.col("position") + pl.col("length") > at)
        for use in uses.filter(overlaps).iter_rows(named=True):
            start, end = max(at, use["position"]), min(at + context, use["position"] + use["length"])
            if use["doc_id"] not in found:
                excerpt = tokenizer.decode(stream.read(start, min(end - start, _EXCERPT_TOKENS)).tolist())
                found[use["doc_id"]] = {
                    "doc_id": use["doc_id"],
                    "source": use["source"],
                    "tokens": 0,
                    "excerpt": "" if repeats_taken(catalog, excerpt) else excerpt,
                }
            found[use["doc_id"]]["tokens"] += end - start
    return with_origins(catalog, sorted(found.values(), key=lambda row: -row["tokens"]))


def trace_text(catalog: Catalog, phrase: str, limit: int) -> tuple[list[Row], bool]:
    """The documents with the phrase, each with its uses in the trained mix, and whether there are more."""
    found = by_text(catalog, phrase, limit=limit)
    rows = with_origins(catalog, found.rows)
    uses = uses_of(catalog, [row["parent_id"] or row["doc_id"] for row in rows]) if rows else []
    try:
        read = {(phase.mix.fingerprint, phase.name) for phase in _phases(catalog)}
    except NotBuilt:
        read = set()
    trained = [use for use in uses if (use["mix"], use["phase"]) in read]
    counted = [
        row | {"times_in_mix": sum(u["times"] for u in trained if u["doc_id"] == row["doc_id"])}
        for row in rows
    ]
    return counted, found.resume is not None
