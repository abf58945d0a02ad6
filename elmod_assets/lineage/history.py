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
from elmod_assets.lineage.search import without_tracking
from elmod_assets.lineage.views import Database
from elmod_assets.lineage.withholding import WITHHELD, taken_spans
from elmod_assets.store.manifest import Manifest
from elmod_assets.store.stage import Catalog
from elmod_assets.text.spans import Span, blank, pieces, placeholder_of
from elmod_assets.tokens.allot import ANNEAL, STABLE
from elmod_assets.tokens.mix import MIX, stable_digest
from elmod_assets.tokens.uses import uses_in
from elmod_assets.training.phases import ANNEALED, BASE
from elmod_assets.training.tuning import INSTRUCT

Row = dict[str, Any]
_CLUSTER_SHOWN = 100


def candidate_ids(catalog: Catalog, wanted: str) -> list[str]:
    if is_id := DOC_ID.fullmatch(wanted.strip().lower()):
        return [is_id[1]]
    extracted = filter(None, (catalog.find(EXTRACTED, source) for source in catalog.sources))
    return [doc_id for text in extracted for doc_id in PAGES.ids(catalog.home, text, [canonical(wanted)])[0]]


@dataclass
class Lookup:
    """The views, narrowed to a few documents and so to the files that they are in."""

    catalog: Catalog
    ids: list[str]
    database: Database = field(default_factory=Database)

    def __post_init__(self) -> None:
        self._queries = self.database.queries(self.catalog, self.catalog.sources, self.ids)

    def rows(self, view: str) -> list[Row]:
        return self.database.rows(self._queries[view]) if self.ids else []

    def documents(self) -> list[Row]:
        order = {doc_id: place for place, doc_id in enumerate(self.ids)}
        return sorted(self.rows("documents"), key=lambda row: order[row["doc_id"]])

    def texts(self) -> dict[str, list[tuple[str, str | None]]]:
        """Each document's text in pieces, with the rule that cuts or masks each. No piece is unmasked."""
        spans: dict[str, list[Span]] = {doc_id: [] for doc_id in self.ids}
        for row in self.rows("decisions"):
            if row["start"] is not None:
                spans[row["doc_id"]].append((row["start"], row["end"], row["rule"]))
        masked, texts = {row["doc_id"] for row in self.rows("masks")}, {}
        for row in self.rows("texts"):
            own = spans[row["doc_id"]]
            if row["doc_id"] not in masked:  # the stage has not run yet
                found = masker_of(self.catalog, row["crawl"]).spans(pl.Series([row["text"]]))[0]
                own += [(span["start"], span["end"], span["rule"]) for span in found]
            own += taken_spans(self.catalog, row["crawl"], pl.Series([row["text"]]))[0]
            shown = pieces(blank(row["text"], [span for span in own if span[2] in WITHHELD]), own)
            texts[row["doc_id"]] = [("" if rule in WITHHELD else text, rule) for text, rule in shown]
        return texts


def _find(catalog: Catalog, wanted: str) -> list[Row]:
    lookup = Lookup(catalog, candidate_ids(catalog, wanted))
    if DOC_ID.fullmatch(wanted.strip().lower()):
        return lookup.documents()
    ids = {row["doc_id"] for row in lookup.rows("urls") if canonical(row["url"]) == canonical(wanted)}
    return [row for row in lookup.documents() if row["doc_id"] in ids]


def find(catalog: Catalog, wanted: str) -> list[Row]:
    """The rows of `documents` for an id, or for a URL however it is spelt."""
    found, plain = _find(catalog, wanted), without_tracking(wanted)
    return found if found or plain == wanted else _find(catalog, plain)


def _cluster(catalog: Catalog, survivor: str) -> tuple[list[str], int]:
    """Returns its first members, and how many it has."""
    members, size = [survivor], 1
    for deduplicated in filter(None, (catalog.find(DEDUPLICATED, source) for source in catalog.sources)):
        ids, copies = COPIES.ids(catalog.home, deduplicated, [survivor], _CLUSTER_SHOWN - len(members))
        members, size = members + ids, size + copies
    return members, size


def _readers(catalog: Catalog) -> dict[tuple[str, str], list[str]]:
    """The checkpoints that have read each phase of a mix. Each has also read what the one before it did."""
    found, phases = defaultdict(list), (BASE, ANNEALED, INSTRUCT)
    for number, stage in enumerate(phases):
        for checkpoint in Manifest.all_in(catalog.home.folder(stage.name)):
            ancestor: Manifest | None = checkpoint
            for own in reversed(phases[: number + 1]):
                ancestor = ancestor and (ancestor if own is stage else catalog.input_of(ancestor, own))
                if own is not INSTRUCT and ancestor and (mix := catalog.input_of(ancestor, MIX)):
                    key = _phase_key(mix, STABLE if own is BASE else ANNEAL)
                    found[key].append(f"{checkpoint.stage} {checkpoint.fingerprint}")
    return found


def _phase_key(mix: Manifest, phase: str) -> tuple[str, str]:
    """Mixes that differ only in their annealing share the stable phase."""
    return phase, stable_digest(mix) if phase == STABLE else mix.fingerprint


def uses_of(catalog: Catalog, ids: list[str]) -> list[Row]:
    """In every mix of the home, whatever its recipe: how often each document or a child of it is read."""
    home, current = catalog.home, catalog.find(MIX)
    readers = _readers(catalog)
    rows = []
    for mix in Manifest.all_in(home.folder(MIX.name)):
        entries = uses_in(mix, home, ids)
        grouped = entries.group_by("root_id", "doc_id", "phase", maintain_order=True)
        for row in grouped.agg(times=pl.len(), tokens=pl.col("length").sum()).iter_rows(named=True):
            is_current = bool(current and current.fingerprint == mix.fingerprint)
            rows.append(
                row
                | {
                    "mix": mix.fingerprint,
                    "current": is_current,
                    "checkpoints": readers.get(_phase_key(mix, row["phase"]), []),
                }
            )
    return rows


def _signals(catalog: Catalog, row: Row) -> list[Row]:
    filters = catalog.profile(row["crawl"]).filters
    rules = rules_of(filters)
    compared = [
        (r.stage, r.name, row.get(r.signal), r.threshold(filters), r.key(catalog.recipe, row["crawl"]))
        for r in rules
    ]
    others = [(OWN, n, row.get(n), None, None) for n in filters.signals if all(r.signal != n for r in rules)]
    names = ("stage", "rule", "value", "threshold", "setting")
    return [dict(zip(names, own, strict=True)) for own in compared + others if own[2] is not None]


def _text_digests(catalog: Catalog, source: str) -> set[str]:
    return {shard.digest for shard in catalog.need(EXTRACTED, source).shards()}


def explain(catalog: Catalog, wanted: str) -> list[Row]:
    """One history for each time that the document came in."""
    documents = find(catalog, wanted)
    lookup = Lookup(catalog, [row["doc_id"] for row in documents])
    decisions, signals, children, texts = (
        lookup.rows("decisions"),
        lookup.rows("signals"),
        lookup.rows("rephrased"),
        lookup.texts(),
    )
    children += [{"style": "translation", "fwe_de": None} | child for child in lookup.rows("translated")]
    uses = uses_of(catalog, lookup.ids) if documents else []
    for row in documents:
        doc_id, crawl = row["doc_id"], row["crawl"]
        manifests = [manifest for stage in DROPPING if (manifest := catalog.find(stage, crawl))]
        reached_dedup = row["stage"] not in (*EXTRACTED.steps, *FILTERED.steps, OWN)
        cluster, size = _cluster(catalog, row["duplicate_of"] or doc_id) if reached_dedup else ([], None)
        row |= {
            "location": next(
                file.location for file in files_of(catalog.need(RAW, crawl)) if file.name == row["file"]
            ),
            "decisions": [
                {k: v for k, v in d.items() if k != "doc_id"} for d in decisions if d["doc_id"] == doc_id
            ],
            "signals": next((_signals(catalog, own) for own in signals if own["doc_id"] == doc_id), []),
            "cuts": [
                {"rule": rule, "text": text.strip()}
                for text, rule in texts.get(doc_id, ())
                if rule and not placeholder_of(rule)
            ],
            "taken_down": covers_url(catalog.takedowns, row["url"])
            or doc_id in blanked_ids(catalog.takedowns, crawl, _text_digests(catalog, crawl)),
            "pieces": texts.get(doc_id, []),
            "cluster_size": size,
            "cluster": cluster if len(cluster) > 1 else [],
            "children": [child for child in children if child["parent_id"] == doc_id],
            "uses": [use for use in uses if use["root_id"] == doc_id],
            "runs": {manifest.stage: manifest.run_id for manifest in manifests},
        }
    return documents
