"""What `elmod run` prints."""

from elmod_assets.cli.terminal import say, show_table, warn
from elmod_assets.crawl.extract import EXTRACTED, ExtractedFacts
from elmod_assets.crawl.snapshot import RAW, RawFacts, gone_inputs
from elmod_assets.curate.corpus import funnel_of
from elmod_assets.curate.filters import FILTERED
from elmod_assets.evaluate.chat_stage import CHAT_EVALUATION
from elmod_assets.evaluate.stage import EVALUATION, EvaluationFacts
from elmod_assets.export.models import EXPORTS, ExportFacts
from elmod_assets.store.home import FORMAT_VERSION
from elmod_assets.store.manifest import Check
from elmod_assets.store.stage import Catalog
from elmod_assets.work import manifests_of

_FUNNELS_SHOWN, _GONE_NAMED = 5, 3


def failed_checks(catalog: Catalog, names: set[str]) -> list[tuple[str, Check]]:
    return [
        (f"{m.stage} {m.source or ''}".strip(), check)
        for m in manifests_of(catalog, names)
        for check in m.checks
        if not check.passed
    ]


def show_input_notices(catalog: Catalog) -> None:
    for source in catalog.sources:
        if not (extracted := catalog.find(EXTRACTED, source)):
            continue
        facts = ExtractedFacts.of(extracted)
        if gone := [given for given in gone_inputs(catalog, source) if given not in facts.bad_files]:
            more = f" and {len(gone) - _GONE_NAMED:,} more" * (len(gone) > _GONE_NAMED)
            warn(f"{source} keeps the text of inputs that are gone: {', '.join(gone[:_GONE_NAMED])}{more}.")
        if older := facts.older_files:
            warn(
                f"{older:,} files of {source} were read by an earlier extractor; "
                f"`elmod refresh {EXTRACTED.name}` reads them again."
            )
        if (filtered := catalog.find(FILTERED, source)) and filtered.format < FORMAT_VERSION:
            warn(
                f"{source} was filtered and masked by earlier rules; "
                f"`elmod refresh {FILTERED.name}` applies today's."
            )


def show_results(catalog: Catalog, names: set[str]) -> None:
    for crawl in catalog.crawls[-_FUNNELS_SHOWN:]:
        rows = [
            {
                "stage": step.stage,
                "in": step.documents_in,
                "out": step.documents_out,
                "words out": step.words_out,
                "dropped": ", ".join(f"{n:,} {reason}" for reason, n in step.dropped.items()),
            }
            for step in funnel_of(catalog, crawl)
        ]
        if rows:
            show_table(rows, f"Funnel of {crawl}")
        if (raw := catalog.find(RAW, crawl)) and RawFacts.of(raw).ignored:
            warn(f"Not read, for their format: {', '.join(RawFacts.of(raw).ignored[:5])}")
    measured = [catalog.find(stage) for stage in (EVALUATION, CHAT_EVALUATION) if stage.name in names]
    if results := [row for manifest in measured if manifest for row in EvaluationFacts.of(manifest).results]:
        show_table(results, "Evaluation")
    exports = [(kind, catalog.find(stage)) for kind, stage in EXPORTS.items() if "model_exports" in names]
    if models := [{"format": kind, **row} for kind, m in exports if m for row in ExportFacts.of(m).models]:
        show_table(models, "Exports")
    show_input_notices(catalog)
    say()
    for where, check in failed_checks(catalog, names):
        say(f"Warning from {where}: {check.description}")
