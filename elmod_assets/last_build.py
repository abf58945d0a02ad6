"""What readers see while the home is out of date: its last complete build, and a notice."""

from elmod_assets.crawl.extract import EXTRACTED
from elmod_assets.crawl.url_index import URL_INDEX
from elmod_assets.curate.corpus import CURATION
from elmod_assets.curate.exclusions import EXCLUSIONS
from elmod_assets.curate.filters import FILTERED
from elmod_assets.evaluate.chat_stage import CHAT_EVALUATION
from elmod_assets.evaluate.stage import EVALUATION
from elmod_assets.export.data_card import DATA_CARD
from elmod_assets.quality.scores import SCORES, TOPIC_LABELS
from elmod_assets.store.builds import Builds, read_builds, recipe_of
from elmod_assets.store.manifest import Manifest
from elmod_assets.store.stage import NO_SOURCE, STAGES, Catalog, Stage
from elmod_assets.synthetic.rephrase import REPHRASED_CORPUS
from elmod_assets.synthetic.translate import TRANSLATED_CORPUS
from elmod_assets.synthetic.translation_scores import TRANSLATION_SCORES
from elmod_assets.tokens.mix import MIX
from elmod_assets.training.phases import ANNEALED, input_of
from elmod_assets.training.tuning import INSTRUCT, last_phase

# Each with the stage whose rows it lies beside.
_BESIDE = {
    **dict.fromkeys((URL_INDEX, SCORES, TOPIC_LABELS, REPHRASED_CORPUS, TRANSLATED_CORPUS), EXTRACTED),
    TRANSLATION_SCORES: TRANSLATED_CORPUS,
}
_DESCRIBES = {DATA_CARD: MIX, EVALUATION: ANNEALED, CHAT_EVALUATION: INSTRUCT}
_ADVICE = "`elmod run` brings it up to date."


def _curation(catalog: Catalog, builds: Builds, source: str) -> dict[Stage, Manifest]:
    """The last exclusions and all of the source that they were made from, or nothing if any is gone."""
    last = builds.manifest(catalog.home, EXCLUSIONS.name, source)
    found, waiting = ({EXCLUSIONS: last}, [last]) if last else ({}, [])
    while waiting:
        manifest = waiting.pop()
        for stage in (s for s in map(STAGES.__getitem__, manifest.inputs) if s.per_source and s not in found):
            # A later output that hands on the same has the thresholds that were used last.
            head = builds.manifest(catalog.home, stage.name, source)
            is_alike = head and head.digest == manifest.input_digests.get(stage.name)
            if not (own := head if is_alike else catalog.input_of(manifest, stage)):
                return {}
            found[stage] = own
            waiting.append(own)
    return found


def _hold_last(view: Catalog, builds: Builds, stage: Stage, source: str, made_from: Stage) -> bool:
    """Whether the view lacked the stage's output, and the last one belongs to its `made_from`."""
    if view.find(stage, source) or not (basis := view.find(made_from, source)):
        return False
    last = builds.manifest(view.home, stage.name, source)
    if last and last.input_digests.get(made_from.name) == basis.digest:
        view.hold(last)
        return True
    return False


def last_build(catalog: Catalog) -> Catalog:
    """For reading only. A variant has no last build: it shows what was built for it."""
    if catalog.is_variant or catalog.holds_any:
        return catalog
    home, builds = catalog.home, read_builds(catalog.home)
    view, stale = Catalog(home, catalog.recipe, catalog.registry), []
    for source in catalog.sources:
        held = {} if catalog.find(EXCLUSIONS, source) else _curation(catalog, builds, source)
        if held:
            for manifest in held.values():
                view.hold(manifest)
            heads = builds.heads[source]
            is_head = heads[FILTERED.name].fingerprint == held[FILTERED].fingerprint
            recipe = recipe_of(home, heads[FILTERED.name if is_head else EXCLUSIONS.name])
            view.hold_profile(source, Catalog(home, recipe, catalog.registry).profile(source))
        else:  # as the recipe sees it, since an earlier source that is held would change its fingerprints
            for stage in CURATION:
                view.hold_as(stage, source, catalog.find(stage, source))
        beside = [_hold_last(view, builds, stage, source, text) for stage, text in _BESIDE.items()]
        stale += [source] * (bool(held) or any(beside))
    for stage in (stage for stage in STAGES.values() if not stage.per_source):
        view.hold_as(stage, NO_SOURCE, catalog.find(stage) or builds.manifest(home, stage.name, NO_SOURCE))
    if stale:
        view.notices.append(f"This shows the last complete build of {', '.join(stale)}; {_ADVICE}")
    return view


def last_model(catalog: Catalog) -> Catalog:
    """One that sees the last checkpoint with the recipe, the inputs and the results that belong to it."""
    home, recipe, builds = catalog.home, catalog.recipe, read_builds(catalog.home)
    stage = last_phase(catalog)
    checkpoint = catalog.newest(stage)
    for phase in () if catalog.find(stage) or catalog.is_variant else (stage, ANNEALED):
        if last := builds.manifest(home, phase.name, NO_SOURCE):
            stage, checkpoint = phase, last
            kept = {"export": recipe.export} | (
                {} if phase is INSTRUCT else {"instruct": type(recipe.instruct)()}
            )
            recipe = recipe_of(home, builds.heads[NO_SOURCE][phase.name]).model_copy(update=kept)
            break
    view = Catalog(home, recipe, catalog.registry)
    view.hold(checkpoint := checkpoint or catalog.need(stage))
    for needed in stage.needs:
        view.hold(input_of(checkpoint, needed, catalog))
    if not catalog.find(last_phase(catalog)):
        view.notices.append(f"This is the last model that was trained; {_ADVICE}")
        for result, subject in _DESCRIBES.items():
            _hold_last(view, builds, result, NO_SOURCE, subject)
    return view
