"""All that is known about one document."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from elmod_assets.crawl.extract import EXTRACTED
from elmod_assets.crawl.identity import DOC_ID
from elmod_assets.crawl.snapshot import RAW, files_of
from elmod_assets.crawl.takedowns import blanked_ids, covers_url
from elmod_assets.crawl.url_index import PAGES
from elmod_assets.crawl.urls import canonical
from elmod_assets.curate.copy_index import COPIES
from elmod_assets.curate.corpus import DROPPING
from elmod_assets.curate.dedup.stage import DEDUPLICATED
from elmod_assets.curate.filters import FILTERED
from elmod_assets.curate.masking.stage import masker_of
from elmod_assets.curate.rules import OWN, rules_of
from elmod_assets.lineage.database import Database
from elmod_assets.lineage.search import without_tracking
from elmod_assets.lineage.views import view_queries
from elmod_assets.lineage.withholding import WITHHELD, as_spans, taken_spans
from elmod_assets.store.manifest import Manifest
from elmod_assets.store.stage import Catalog
from elmod_assets.text.spans import Span, blank, pieces, placeholder_of
from elmod_assets.tokens.allot import ANNEAL, STABLE
from elmod_assets.tokens.mix import MIX, stable_digest
from elmod_assets.tokens.uses import uses_in
from elmod_assets.training.phases import ANNEALED, BASE
from elmod_assets.training.tuning import INSTRUCT

Row = dict[str, Any]
Pieces = list[tuple[str, str | None]]  # a text in parts, each with the rule that cuts or masks it, if any
_CLUSTER_SHOWN = 100  # members


def candidate_ids(catalog: Catalog, wanted: str) -> list[str]:
    """Returns the ids that an id or a URL may stand for. Those of a URL come from an index of hashes."""
    if match := DOC_ID.fullmatch(wanted.strip().lower()):
        return [match[1]]
    extracted = filter(None, (catalog.find(EXTRACTED, source) for source in catalog.sources))
    return [doc_id for text in extracted for doc_id in PAGES.ids(catalog.home, text, [canonical(wanted)])[0]]


@dataclass
class Lookup:
    """The views, narrowed to a few documents and so to the files that they are in."""

    catalog: Catalog
    ids: list[str]
    database: Database = field(default_factory=Database)

    def __post_init__(self) -> None:
        self._queries = view_queries(self.database, self.catalog, self.catalog.sources, self.ids)

    def rows(self, view: str) -> list[Row]:
        return self.database.rows(self._queries[view]) if self.ids else []

    def documents(self) -> list[Row]:
        """Returns their rows of the view `documents`, in the order of the ids."""
        order = {doc_id: place for place, doc_id in enumerate(self.ids)}
        return sorted(self.rows("documents"), key=lambda row: order[row["doc_id"]])

    def texts(self) -> dict[str, Pieces]:
        """Returns each document's text in pieces. Private data is masked, and taken-down wording left out."""
        spans_by_id: dict[str, list[Span]] = {doc_id: [] for doc_id in self.ids}
        for row in self.rows("decisions"):
            if row["start"] is not None:
                spans_by_id[row["doc_id"]].append((row["start"], row["end"], row["rule"]))
        already_masked = {row["doc_id"] for row in self.rows("masks")}
        texts = {}
        for row in self.rows("texts"):
            spans = spans_by_id[row["doc_id"]]
            text = pl.Series([row["text"]])
            if row["doc_id"] not in already_masked:  # the stage has not run yet
                spans += as_spans(masker_of(self.catalog, row["crawl"]).spans(text)[0])
            spans += taken_spans(self.catalog, row["crawl"], text)[0]
            withheld = [(start, end, rule) for start, end, rule in spans if rule in WITHHELD]
            shown = pieces(blank(row["text"], withheld), spans)
            texts[row["doc_id"]] = [("" if rule in WITHHELD else piece, rule) for piece, rule in shown]
        return texts


def _find(catalog: Catalog, wanted: str) -> list[Row]:
    lookup = Lookup(catalog, candidate_ids(catalog, wanted))
    if DOC_ID.fullmatch(wanted.strip().lower()):
        return lookup.documents()
    ids = {row["doc_id"] for row in lookup.rows("urls") if canonical(row["url"]) == canonical(wanted)}
    return [row for row in lookup.documents() if row["doc_id"] in ids]


def find(catalog: Catalog, wanted: str) -> list[Row]:
    """Returns the rows of `documents` for an id, or for a URL however it is spelt."""
    found = _find(catalog, wanted)
    plain = without_tracking(wanted)
    if not found and plain != wanted:
        return _find(catalog, plain)
    return found


def _cluster(catalog: Catalog, survivor: str) -> tuple[list[str], int]:
    """Returns the ids of a document and its first duplicates, and the size of their whole cluster."""
    members = [survivor]
    size = 1
    for deduplicated in filter(None, (catalog.find(DEDUPLICATED, source) for source in catalog.sources)):
        ids, copies = COPIES.ids(catalog.home, deduplicated, [survivor], _CLUSTER_SHOWN - len(members))
        members += ids
        size += copies
    return members, size


def _phase_key(mix: Manifest, phase: str) -> tuple[str, str]:
    """Identifies a phase of a mix. Mixes that differ only in their annealing share the stable phase."""
    return phase, stable_digest(mix) if phase == STABLE else mix.fingerprint


def _phases_read_by(catalog: Catalog, checkpoint: Manifest) -> list[tuple[str, str]]:
    """Returns the keys of the phases that a checkpoint, or one that it continues, was trained on."""
    keys = []
    ancestor: Manifest | None = checkpoint
    if checkpoint.stage == INSTRUCT.name:
        ancestor = catalog.input_of(checkpoint, ANNEALED)
    if ancestor and checkpoint.stage != BASE.name:
        if mix := catalog.input_of(ancestor, MIX):
            keys.append(_phase_key(mix, ANNEAL))
        ancestor = catalog.input_of(ancestor, BASE)
    if ancestor and (mix := catalog.input_of(ancestor, MIX)):
        keys.append(_phase_key(mix, STABLE))
    return keys


def _checkpoints_by_phase(catalog: Catalog) -> dict[tuple[str, str], list[str]]:
    """Returns for the key of each phase the checkpoints that have read it."""
    found = defaultdict(list)
    for stage in (BASE, ANNEALED, INSTRUCT):
        for checkpoint in Manifest.all_in(catalog.home.folder(stage.name)):
            for key in _phases_read_by(catalog, checkpoint):
                found[key].append(f"{checkpoint.stage} {checkpoint.fingerprint}")
    return found


def uses_of(catalog: Catalog, ids: list[str]) -> list[Row]:
    """Returns how often each mix of the home, of any recipe, has these documents or those made from them."""
    current = catalog.find(MIX)
    checkpoints = _checkpoints_by_phase(catalog)
    rows = []
    for mix in Manifest.all_in(catalog.home.folder(MIX.name)):
        grouped = uses_in(mix, catalog.home, ids).group_by("root_id", "doc_id", "phase", maintain_order=True)
        for row in grouped.agg(times=pl.len(), tokens=pl.sum("length")).to_dicts():
            row["mix"] = mix.fingerprint
            row["current"] = current is not None and current.fingerprint == mix.fingerprint
            row["checkpoints"] = checkpoints.get(_phase_key(mix, row["phase"]), [])
            rows.append(row)
    return rows


def _signals(catalog: Catalog, values: Row) -> list[Row]:
    """Turns a row of the view `signals` into a row for each signal, beside its threshold if it has one."""
    source = values["crawl"]
    filters = catalog.profile(source).filters
    rules = rules_of(filters)
    rows = [
        {
            "stage": rule.stage,
            "rule": rule.name,
            "value": values.get(rule.signal),
            "threshold": rule.threshold(filters),
            "setting": rule.key(catalog.recipe, source),
        }
        for rule in rules
    ]
    rows += [
        {"stage": OWN, "rule": name, "value": values.get(name), "threshold": None, "setting": None}
        for name in filters.signals
        if all(rule.signal != name for rule in rules)
    ]
    return [row for row in rows if row["value"] is not None]


def _is_taken_down(catalog: Catalog, document: Row) -> bool:
    if covers_url(catalog.takedowns, document["url"]):
        return True
    digests = {shard.digest for shard in catalog.need(EXTRACTED, document["crawl"]).shards()}
    return document["doc_id"] in blanked_ids(catalog.takedowns, document["crawl"], digests)


def _location(catalog: Catalog, document: Row) -> str:
    """Returns the path or URL of the document's input file."""
    files = files_of(catalog.need(RAW, document["crawl"]))
    return next(file.location for file in files if file.name == document["file"])


def _cuts(text: Pieces) -> list[Row]:
    return [
        {"rule": rule, "text": piece.strip()} for piece, rule in text if rule and not placeholder_of(rule)
    ]


def explain(catalog: Catalog, wanted: str) -> list[Row]:
    """Returns the history of an id or a URL, once for each time that the document came in."""
    documents = find(catalog, wanted)
    lookup = Lookup(catalog, [row["doc_id"] for row in documents])
    decisions = defaultdict(list)
    for decision in lookup.rows("decisions"):
        decisions[decision.pop("doc_id")].append(decision)
    signals = {row["doc_id"]: _signals(catalog, row) for row in lookup.rows("signals")}
    texts = lookup.texts()
    children = lookup.rows("rephrased")
    children += [{"style": "translation", "fwe_de": None} | child for child in lookup.rows("translated")]
    uses = uses_of(catalog, lookup.ids) if documents else []
    for row in documents:
        doc_id = row["doc_id"]
        manifests = filter(None, (catalog.find(stage, row["crawl"]) for stage in DROPPING))
        reached_dedup = row["stage"] not in (*EXTRACTED.steps, *FILTERED.steps, OWN)
        cluster, size = _cluster(catalog, row["duplicate_of"] or doc_id) if reached_dedup else ([], None)
        row |= {
            "location": _location(catalog, row),
            "decisions": decisions[doc_id],
            "signals": signals.get(doc_id, []),
            "cuts": _cuts(texts.get(doc_id, [])),
            "taken_down": _is_taken_down(catalog, row),
            "pieces": texts.get(doc_id, []),
            "cluster_size": size,
            "cluster": cluster if len(cluster) > 1 else [],
            "children": [child for child in children if child["parent_id"] == doc_id],
            "uses": [use for use in uses if use["root_id"] == doc_id],
            "runs": {manifest.stage: manifest.run_id for manifest in manifests},
        }
    return documents
