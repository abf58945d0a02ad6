"""The stages that every source passes through, and the corpus that they leave."""

from elmod_assets.crawl.extract import EXTRACTED
from elmod_assets.crawl.snapshot import RAW
from elmod_assets.crawl.url_index import URL_INDEX
from elmod_assets.curate.copy_index import COPY_INDEX
from elmod_assets.curate.decontaminate import DECONTAMINATED
from elmod_assets.curate.dedup.stage import DEDUPLICATED
from elmod_assets.curate.exclusions import EXCLUSIONS
from elmod_assets.curate.filters import FILTERED
from elmod_assets.curate.masking.stage import ANONYMIZED
from elmod_assets.curate.parts import Part, parts_of
from elmod_assets.curate.screening import SCREENING
from elmod_assets.store.funnel import Step, steps
from elmod_assets.store.stage import Catalog, Stage

CURATION = (
    RAW,
    EXTRACTED,
    URL_INDEX,
    FILTERED,
    SCREENING,
    DEDUPLICATED,
    COPY_INDEX,
    ANONYMIZED,
    DECONTAMINATED,
    EXCLUSIONS,
)
DROPPING = (EXTRACTED, FILTERED, DEDUPLICATED, DECONTAMINATED, EXCLUSIONS)
FINAL = (EXTRACTED, FILTERED, DEDUPLICATED, ANONYMIZED, DECONTAMINATED, EXCLUSIONS)


def corpus_parts(catalog: Catalog, source: str, stages: tuple[Stage, ...] = FINAL) -> list[Part]:
    return parts_of([catalog.need(stage, source) for stage in stages])


def funnel_of(catalog: Catalog, source: str) -> list[Step]:
    """As far as it is built."""
    return steps(manifest for stage in DROPPING if (manifest := catalog.find(stage, source)))
