"""What `elmod run` prints."""

from elmod_assets.cli.terminal import say, show_table, warn
from elmod_assets.crawl.extract import EXTRACTED, ExtractedFacts
from elmod_assets.crawl.snapshot import RAW, RawFacts, gone_inputs
from elmod_assets.curate.corpus import funnel_of
from elmod_assets.curate.filters import FILTERED
from elmod_assets.evaluate.chat_stage import CHAT_EVALUATION
from elmod_assets.evaluate.stage import EVALUATION, results_of
from elmod_assets.export.models import EXPORTS, models_of
from elmod_assets.store.home import FORMAT_VERSION
from elmod_assets.store.manifest import Check
from elmod_assets.store.stage import Catalog
from elmod_assets.work import manifests_of

_FUNNELS_SHOWN = 5
_GONE_INPUTS_NAMED = 3
_IGNORED_FILES_NAMED = 5


def failed_checks(catalog: Catalog, names: set[str]) -> list[tuple[str, Check]]:
    """Returns the failed checks of the named assets, each after its stage and source."""
    return [
        (f"{manifest.stage} {manifest.source or ''}".strip(), check)
        for manifest in manifests_of(catalog, names)
        for check in manifest.checks
        if not check.passed
    ]


def show_input_notices(catalog: Catalog) -> None:
    """Warns of inputs that are gone, and of sources that an earlier release has read or filtered."""
    for source in catalog.sources:
        extracted = catalog.find(EXTRACTED, source)
        if not extracted:
            continue
        facts = ExtractedFacts.of(extracted)
        if gone := [given for given in gone_inputs(catalog, source) if given not in facts.bad_files]:
            named = ", ".join(gone[:_GONE_INPUTS_NAMED])
            if len(gone) > _GONE_INPUTS_NAMED:
                named += f" and {len(gone) - _GONE_INPUTS_NAMED:,} more"
            warn(f"{source} keeps the text of inputs that are gone: {named}.")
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
        raw = catalog.find(RAW, crawl)
        if raw and (ignored := RawFacts.of(raw).ignored):
            warn(f"Not read, for their format: {', '.join(ignored[:_IGNORED_FILES_NAMED])}")
    evaluations = [stage for stage in (EVALUATION, CHAT_EVALUATION) if stage.name in names]
    if results := results_of(map(catalog.find, evaluations)):
        show_table(results, "Evaluation")
    if "model_exports" in names and (models := models_of(map(catalog.find, EXPORTS.values()))):
        show_table(models, "Exports")
    show_input_notices(catalog)
    say()
    for where, check in failed_checks(catalog, names):
        say(f"Warning from {where}: {check.description}")
