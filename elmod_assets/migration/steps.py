"""The parts of the step to format 2, in their order."""

from contextlib import suppress
from pathlib import Path

from elmod_assets.errors import ElmodError
from elmod_assets.migration.addresses import Format1Catalog, recipes_of
from elmod_assets.migration.outputs import carry_over, record_last_builds
from elmod_assets.migration.records import update_records
from elmod_assets.migration.replies import move_replies
from elmod_assets.migration.takedowns import remove_killed_exports, update_takedowns
from elmod_assets.model.plan import Plan, Progress, checkpoints_in
from elmod_assets.store.files import entries, remove
from elmod_assets.store.home import Home
from elmod_assets.store.registry import REGISTRY_FILE, changing_registry, read_registry
from elmod_assets.store.stage import NO_SOURCE, Catalog
from elmod_assets.tokens.kept import begin_run
from elmod_assets.tokens.mix import MIX
from elmod_assets.training.phases import ANNEALED, BASE
from elmod_assets.training.tuning import INSTRUCT
from elmod_assets.work import record_current


def _drop_unusable_checkpoints(folder: Path) -> None:
    """Format 1 kept no weights in the last step's checkpoint, so those steps are trained again."""
    for checkpoint in checkpoints_in(folder):
        if Progress.read(checkpoint).steps == Plan.read(folder / "plan.json").last_step:
            remove(checkpoint)


def _keep_unfinished_run(catalog: Catalog) -> None:
    for stage in (BASE, ANNEALED, INSTRUCT):
        with suppress(ElmodError):
            folder = catalog.home.scratch(stage.name) / catalog.fingerprint(stage, NO_SOURCE)
            if folder.exists():
                begin_run(catalog, catalog.need(MIX))
                _drop_unusable_checkpoints(folder)


def to_format_2(home: Home) -> None:
    with changing_registry(home) as registry:
        registry.trained_with_adamw = (
            bool(entries(home.folder(BASE.name))) or home.scratch(BASE.name).exists()
        )
    catalogs = [Format1Catalog(home, recipe) for recipe in recipes_of(home)]
    update_records(catalogs)
    record_last_builds(catalogs)
    update_takedowns(home)
    remove_killed_exports(home)
    for catalog in catalogs:
        carry_over(catalog)
    record_current(own := Catalog(home, home.recipe()))
    _keep_unfinished_run(own)
    move_replies(home)
    home.write(REGISTRY_FILE, read_registry(home))  # which makes its backup
