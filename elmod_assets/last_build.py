"""What readers see while the home is out of date: its last complete build, and a notice."""

from elmod_assets.crawl.extract import EXTRACTED
from elmod_assets.curate.corpus import CURATION
from elmod_assets.curate.exclusions import EXCLUSIONS
from elmod_assets.curate.filters import FILTERED
from elmod_assets.errors import NotBuilt
from elmod_assets.evaluate.chat_stage import CHAT_EVALUATION
from elmod_assets.evaluate.stage import EVALUATION
from elmod_assets.export.data_card import DATA_CARD
from elmod_assets.quality.scores import SCORES, TOPIC_LABELS
from elmod_assets.recipe.release import Instruct
from elmod_assets.recipe.settings import Recipe
from elmod_assets.store.builds import Builds, read_builds, recipe_of
from elmod_assets.store.manifest import Manifest
from elmod_assets.store.stage import NO_SOURCE, STAGES, Catalog, Stage
from elmod_assets.synthetic.rephrase import REPHRASED_CORPUS
from elmod_assets.synthetic.translate import TRANSLATED_CORPUS
from elmod_assets.synthetic.translation_scores import TRANSLATION_SCORES
from elmod_assets.tokens.kept import milestone, milestones, name_of
from elmod_assets.tokens.mix import MIX
from elmod_assets.training.phases import ANNEALED, BASE, input_of
from elmod_assets.training.tuning import INSTRUCT, last_phase

# Each with the stage whose rows it lies beside.
_BESIDE = {
    **dict.fromkeys((SCORES, TOPIC_LABELS, REPHRASED_CORPUS, TRANSLATED_CORPUS), EXTRACTED),
    TRANSLATION_SCORES: TRANSLATED_CORPUS,
}
_DESCRIBES = {DATA_CARD: MIX, EVALUATION: ANNEALED, CHAT_EVALUATION: INSTRUCT}
_CHECKPOINTS = {"base": BASE, "annealed": ANNEALED, "instruct": INSTRUCT}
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


def _last_of(catalog: Catalog, stage: Stage) -> tuple[Manifest | None, Recipe]:
    """The stage's last checkpoint, and the recipe that it was trained with."""
    home, builds = catalog.home, read_builds(catalog.home)
    if not (catalog.find(stage) or catalog.is_variant) and (
        last := builds.manifest(home, stage.name, NO_SOURCE)
    ):
        return last, recipe_of(home, builds.heads[NO_SOURCE][stage.name])
    return catalog.newest(stage), catalog.recipe


def _chosen(catalog: Catalog, choice: str | None) -> tuple[Manifest, Recipe]:
    if choice and choice.lower() not in _CHECKPOINTS:
        return milestone(catalog, choice), catalog.recipe
    stages = [_CHECKPOINTS[choice.lower()]] if choice else [last_phase(catalog), ANNEALED]
    for stage in stages:
        checkpoint, recipe = _last_of(catalog, stage)
        if checkpoint:
            return checkpoint, recipe
    others = " --checkpoint takes any that `elmod milestones` lists." * bool(milestones(catalog))
    raise NotBuilt(f"{stages[-1].name} is missing; materialize it first, or use `elmod run`.{others}")


def checkpoint_view(catalog: Catalog, choice: str | None) -> Catalog:
    """One in which a checkpoint is the model, with the recipe and the inputs that belong to it.

    `choice` is a phase or a milestone. None takes the last phase that is trained.
    """
    checkpoint, recipe = _chosen(catalog, choice)
    stage = STAGES[checkpoint.stage]
    changes: dict[str, object] = {"evaluation": catalog.recipe.evaluation, "export": catalog.recipe.export}
    if stage is not INSTRUCT and recipe.instruct.in_use:
        changes["instruct"] = Instruct()
    if stage is BASE:  # this makes it a variant, whose results do not replace the annealed model's
        changes["training"] = recipe.training.model_copy(update={"anneal_from": name_of(checkpoint)})
    view = Catalog(catalog.home, recipe.model_copy(update=changes), catalog.registry)
    view.hold_as(ANNEALED if stage is BASE else stage, NO_SOURCE, checkpoint)
    for needed in stage.needs:
        view.hold(input_of(checkpoint, needed, catalog))
    if not choice and not catalog.find(last_phase(catalog)):
        view.notices.append(f"This is the last model that was trained; {_ADVICE}")
    return view


def last_model(catalog: Catalog, choice: str | None = None) -> Catalog:
    """Likewise, and with the last results that describe it."""
    view, builds = checkpoint_view(catalog, choice), read_builds(catalog.home)
    for result, subject in _DESCRIBES.items():
        _hold_last(view, builds, result, NO_SOURCE, subject)
    return view
