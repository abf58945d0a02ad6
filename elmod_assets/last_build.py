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

# For each stage after curation, the stage whose text it was made from.
_MADE_FROM = {
    SCORES: EXTRACTED,
    TOPIC_LABELS: EXTRACTED,
    REPHRASED_CORPUS: EXTRACTED,
    TRANSLATED_CORPUS: EXTRACTED,
    TRANSLATION_SCORES: TRANSLATED_CORPUS,
}
_DESCRIBES = {DATA_CARD: MIX, EVALUATION: ANNEALED, CHAT_EVALUATION: INSTRUCT}
_CHECKPOINTS = {"base": BASE, "annealed": ANNEALED, "instruct": INSTRUCT}
_ADVICE = "`elmod run` brings it up to date."


def _last_curation(catalog: Catalog, builds: Builds, source: str) -> dict[Stage, Manifest]:
    """Returns the source's last exclusions and all that they were made from, or nothing if any is gone."""
    exclusions = builds.manifest(catalog.home, EXCLUSIONS.name, source)
    if not exclusions:
        return {}
    found = {EXCLUSIONS: exclusions}
    waiting = [exclusions]
    while waiting:
        manifest = waiting.pop()
        for name in manifest.inputs:
            stage = STAGES[name]
            if not stage.per_source or stage in found:
                continue
            # The stage's newest output is better if it hands on the same, since it has the last thresholds.
            used = builds.manifest(catalog.home, name, source)
            if not used or used.digest != manifest.input_digests.get(name):
                used = catalog.input_of(manifest, stage)
            if not used:
                return {}
            found[stage] = used
            waiting.append(used)
    return found


def _hold_last_curation(view: Catalog, catalog: Catalog, builds: Builds, source: str) -> bool:
    """Makes the view show the source's last complete curation, and returns whether there is one."""
    manifests = _last_curation(catalog, builds, source)
    if not manifests:
        return False
    for manifest in manifests.values():
        view.hold(manifest)
    heads = builds.heads[source]
    has_newest_filter = heads[FILTERED.name].fingerprint == manifests[FILTERED].fingerprint
    recipe = recipe_of(catalog.home, heads[FILTERED.name if has_newest_filter else EXCLUSIONS.name])
    view.hold_profile(source, Catalog(catalog.home, recipe, catalog.registry).profile(source))
    return True


def _hold_last(view: Catalog, builds: Builds, stage: Stage, source: str, made_from: Stage) -> bool:
    """Gives a view that lacks the stage's output the last one, if that fits the view's `made_from`.

    Returns whether it did.
    """
    if view.find(stage, source):
        return False
    basis = view.find(made_from, source)
    last = builds.manifest(view.home, stage.name, source)
    if basis and last and last.input_digests.get(made_from.name) == basis.digest:
        view.hold(last)
        return True
    return False


def last_build(catalog: Catalog) -> Catalog:
    """Returns a catalog for reading, with the last build in place of whatever is out of date.

    A variant has no last build: it shows what was built for it.
    """
    if catalog.is_variant or catalog.holds_any:
        return catalog
    builds = read_builds(catalog.home)
    view = Catalog(catalog.home, catalog.recipe, catalog.registry)
    stale = []
    for source in catalog.sources:
        is_stale = not catalog.find(EXCLUSIONS, source) and _hold_last_curation(view, catalog, builds, source)
        if (
            not is_stale
        ):  # as the recipe sees it, since an earlier source that is held would change its fingerprints
            for stage in CURATION:
                view.hold_as(stage, source, catalog.find(stage, source))
        for stage, made_from in _MADE_FROM.items():
            if _hold_last(view, builds, stage, source, made_from):
                is_stale = True
        if is_stale:
            stale.append(source)
    for stage in STAGES.values():
        if not stage.per_source:
            manifest = catalog.find(stage) or builds.manifest(catalog.home, stage.name, NO_SOURCE)
            view.hold_as(stage, NO_SOURCE, manifest)
    if stale:
        view.notices.append(f"This shows the last complete build of {', '.join(stale)}; {_ADVICE}")
    return view


def _last_checkpoint(catalog: Catalog, stage: Stage) -> tuple[Manifest | None, Recipe]:
    """Returns the stage's last checkpoint, and the recipe that it was trained with."""
    if not catalog.find(stage) and not catalog.is_variant:
        builds = read_builds(catalog.home)
        if last := builds.manifest(catalog.home, stage.name, NO_SOURCE):
            return last, recipe_of(catalog.home, builds.heads[NO_SOURCE][stage.name])
    return catalog.newest(stage), catalog.recipe


def _chosen_checkpoint(catalog: Catalog, choice: str | None) -> tuple[Manifest, Recipe]:
    if choice and choice.lower() not in _CHECKPOINTS:
        return milestone(catalog, choice), catalog.recipe
    stages = [_CHECKPOINTS[choice.lower()]] if choice else [last_phase(catalog), ANNEALED]
    for stage in stages:
        checkpoint, recipe = _last_checkpoint(catalog, stage)
        if checkpoint:
            return checkpoint, recipe
    message = f"{stages[-1].name} is missing; materialize it first, or use `elmod run`."
    if milestones(catalog):
        message += " --checkpoint takes any that `elmod milestones` lists."
    raise NotBuilt(message)


def checkpoint_view(catalog: Catalog, choice: str | None) -> Catalog:
    """Returns a catalog whose final model is the chosen checkpoint, with that one's recipe and inputs.

    `choice` is a phase or a milestone. None takes the last phase that is trained.
    """
    checkpoint, recipe = _chosen_checkpoint(catalog, choice)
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
    """Returns the `checkpoint_view`, with the last data card and evaluations that describe the checkpoint."""
    view = checkpoint_view(catalog, choice)
    builds = read_builds(catalog.home)
    for result, subject in _DESCRIBES.items():
        _hold_last(view, builds, result, NO_SOURCE, subject)
    return view
