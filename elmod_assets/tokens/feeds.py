"""The stored outputs that a mix is made from."""

from typing import NamedTuple

from elmod_assets.curate.dedup.stage import DEDUPLICATED
from elmod_assets.curate.exclusions import EXCLUSIONS
from elmod_assets.errors import ElmodError, NotBuilt
from elmod_assets.quality.scores import TOPIC_LABELS
from elmod_assets.recipe.learning import Mix
from elmod_assets.store.manifest import Manifest
from elmod_assets.store.stage import Catalog, Stage
from elmod_assets.tokens.kept import kept_mix
from elmod_assets.tokens.sources import CRAWLED, Kind, feeds, mix_weights, ready_crawls
from elmod_assets.tokens.tokenize import TOKENIZED

_KINDS = {stage.name: kind for kind, stage in TOKENIZED.items()}


class Feed(NamedTuple):
    name: str  # in the mix
    source: str
    # Its tokens and exclusions; for a crawl, then its topics and perhaps its copies.
    manifests: list[Manifest]


def _stages(kind: Kind, mix: Mix) -> list[Stage]:
    stages = [TOKENIZED[kind], EXCLUSIONS]
    if kind is CRAWLED:
        stages.append(TOPIC_LABELS)
        if mix.cluster_weights:
            stages.append(DEDUPLICATED)
    return stages


def _present(catalog: Catalog, weights: dict[str, float]) -> list[Feed]:
    """Returns the recipe's feeds. It leaves out a crawl that is not tokenized, and raises for a corpus."""
    return [
        Feed(name, source, [catalog.need(stage, source) for stage in _stages(kind, catalog.recipe.mix)])
        for name, kind, source in feeds(catalog, weights)
        if source not in catalog.crawls or catalog.find(TOKENIZED[kind], source)
    ]


def feeds_behind(catalog: Catalog, mix: Manifest) -> list[Feed]:
    found: list[Feed] = []
    for stage, source, address in mix.facts["made_from"]:
        if not (manifest := Manifest.read(catalog.home.folder(stage, source), address)):
            raise ElmodError(
                f"The {stage} of {source} that the training run reads is gone; "
                "`elmod refresh mixed_token_stream` gives the run up."
            )
        if stage in _KINDS:
            found.append(Feed(_KINDS[stage].name or source, source, []))
        found[-1].manifests.append(manifest)
    return found


def feeds_of(catalog: Catalog) -> list[Feed]:
    """Returns the feeds of the next mix. A training run keeps its own, and only annealing can add one."""
    weights = mix_weights(catalog.recipe)
    if mix := kept_mix(catalog):
        known = {row["source"] for row in mix.facts["table"]}
        added = {name: weight for name, weight in weights.items() if name not in known}
        kept = [feed for feed in feeds_behind(catalog, mix) if weights.get(feed.name)]
        return kept + _present(catalog, added)
    if not ready_crawls(catalog):
        raise NotBuilt("The mix needs a crawl that is curated and scored; build one first.")
    return _present(catalog, weights)
