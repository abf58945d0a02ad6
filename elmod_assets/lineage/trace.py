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


def _unfinished_metrics(catalog: Catalog, stage: Stage) -> Path | None:
    """Returns the metrics file of a training run that is at work or has stopped midway, if there is one."""
    try:
        path = catalog.home.scratch(stage.name) / catalog.fingerprint(stage, NO_SOURCE) / METRICS
    except NotBuilt:
        return None
    return path if path.exists() else None


class _Phase(NamedTuple):
    """The stable or the annealing phase of a training run."""

    name: str
    mix: Manifest
    steps: Steps
    first: int  # the number of its first step
    last: int


def _checkpoints(catalog: Catalog) -> tuple[Manifest | None, Manifest | None]:
    """Returns the base and the annealed checkpoint of the run at work, or else of the newest run."""
    base = None if _unfinished_metrics(catalog, BASE) else catalog.newest(BASE)
    annealed = catalog.newest(ANNEALED)
    if base and annealed and annealed.inputs[BASE.name] == base.fingerprint:
        return base, annealed
    return base, None


def _trained_phase(catalog: Catalog, name: str, checkpoint: Manifest) -> _Phase:
    facts = CheckpointFacts.of(checkpoint)
    mix = input_of(checkpoint, MIX, catalog)
    return _Phase(name, mix, facts.steps, facts.steps_before + 1, facts.last_step)


def _planned_phase(catalog: Catalog, name: str, previous: _Phase | None) -> _Phase:
    recipe = catalog.recipe
    if previous:
        mix = catalog.find(MIX) or previous.mix
        steps_before = previous.last
    else:
        mix = catalog.need(MIX)
        steps_before = progress_of(recipe.training.continue_from).steps
    steps = steps_of(mix, recipe.training.batch_sequences, recipe.model.context)[name]
    return _Phase(name, mix, steps, steps_before + 1, steps_before + steps.count)


def _phases(catalog: Catalog) -> list[_Phase]:
    """Returns both phases, each as it was trained or else as it will be."""
    phases: list[_Phase] = []
    for name, checkpoint in zip(PHASES, _checkpoints(catalog), strict=True):
        if checkpoint:
            phases.append(_trained_phase(catalog, name, checkpoint))
        else:
            phases.append(_planned_phase(catalog, name, phases[-1] if phases else None))
    return phases


def losses(catalog: Catalog) -> list[Row]:
    """Returns the metrics of each step of the run at work, or else of the newest run."""
    if path := _unfinished_metrics(catalog, BASE):
        return read_metrics(path)
    base, annealed = _checkpoints(catalog)
    rows = read_metrics(base.file("metrics")) if base else []
    if annealed:
        rows += read_metrics(annealed.file("metrics"))
    elif path := _unfinished_metrics(catalog, ANNEALED):
        rows += read_metrics(path)
    return rows


def with_origins(catalog: Catalog, rows: list[Row]) -> list[Row]:
    """Adds each document's crawl, URL, verdict and score. A derived document gets those of its parent."""
    roots = [match[1] for row in rows if (match := DOC_ID.fullmatch(row["doc_id"]))]
    known = {row["doc_id"]: row for row in Lookup(catalog, list(dict.fromkeys(roots))).documents()}
    completed = []
    for row, root in zip(rows, roots, strict=True):
        ids = {"doc_id": row["doc_id"], "parent_id": None if root == row["doc_id"] else root}
        origin = {
            name: known.get(root, {}).get(name) for name in ("crawl", "url", "kept", "reason", "fwe_de")
        }
        completed.append(ids | origin | row)
    return completed


def _phase_with(catalog: Catalog, step: int) -> _Phase:
    phases = _phases(catalog)
    for phase in phases:
        if phase.first <= step <= phase.last:
            return phase
    raise ElmodError(f"There is no step {step}; training has steps {phases[0].first} to {phases[-1].last}.")


def trace_step(catalog: Catalog, step: int) -> list[Row]:
    """Returns the documents that a step read, the one with the most tokens first. Steps count from 1."""
    phase = _phase_with(catalog, step)
    stream = stream_of(phase.mix, catalog.home)
    tokenizer = bpe.load(input_of(phase.mix, TOKENIZER, catalog).file("tokenizer"))
    sequences = [(start, start + phase.steps.context) for start in phase.steps.positions(step - phase.first)]
    uses = uses_between(phase.mix, catalog.home, sequences)
    found: dict[str, Row] = {}
    for sequence_start, sequence_end in sequences:
        overlapping = uses.filter(
            pl.col("position") < sequence_end, pl.col("position") + pl.col("length") > sequence_start
        )
        for use in overlapping.iter_rows(named=True):
            start = max(sequence_start, use["position"])
            length = min(sequence_end, use["position"] + use["length"]) - start
            if use["doc_id"] not in found:
                excerpt = tokenizer.decode(stream.read(start, min(length, _EXCERPT_TOKENS)).tolist())
                found[use["doc_id"]] = {
                    "doc_id": use["doc_id"],
                    "source": use["source"],
                    "tokens": 0,
                    "excerpt": "" if repeats_taken(catalog, excerpt) else excerpt,
                }
            found[use["doc_id"]]["tokens"] += length
    return with_origins(catalog, sorted(found.values(), key=lambda row: -row["tokens"]))


def trace_text(catalog: Catalog, phrase: str, limit: int) -> tuple[list[Row], bool]:
    """Returns the documents with the phrase and how often training reads each, and whether there are more."""
    found = by_text(catalog, phrase, limit=limit)
    rows = with_origins(catalog, found.rows)
    uses = uses_of(catalog, [row["parent_id"] or row["doc_id"] for row in rows]) if rows else []
    try:
        trained_on = {(phase.mix.fingerprint, phase.name) for phase in _phases(catalog)}
    except NotBuilt:
        trained_on = set()
    uses = [use for use in uses if (use["mix"], use["phase"]) in trained_on]
    for row in rows:
        row["times_in_mix"] = sum(use["times"] for use in uses if use["doc_id"] == row["doc_id"])
    return rows, found.resume is not None
