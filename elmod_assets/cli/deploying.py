"""`elmod deploy`."""

from typing import Annotated

from typer import Argument

from elmod_assets.cli import options as o
from elmod_assets.cli.terminal import show_table, warn

_HELP = "store=s3://BUCKET/PREFIX, ray=ADDRESS or postgres_env=VARIABLE. An empty value takes one back."


def deploy(
    changes: Annotated[list[str] | None, Argument(metavar="[KEY=VALUE]...", help=_HELP)] = None,
    home: o.HomeOption = None,
) -> None:
    """Puts the home's store into a bucket, its work onto a Ray cluster, or its runs into Postgres."""
    from elmod_assets.errors import ElmodError
    from elmod_assets.migration import migrate
    from elmod_assets.recipe.yaml_file import validate
    from elmod_assets.store.deploy import deploy
    from elmod_assets.store.deployment import Deployment
    from elmod_assets.store.files import subfolders
    from elmod_assets.store.home import Home

    found = Home.at(home)
    migrate(found)
    settings = found.deployment.model_dump()
    for change in changes or ():
        key, equals, value = change.partition("=")
        if not equals:
            raise ElmodError(f"{key} is no KEY=VALUE; give {_HELP}")
        settings[key.strip().lower()] = value.strip() or None
    if changes:
        deploy(found, validate(Deployment, settings, "the deployment"))
    if settings["store"] != found.deployment.store and subfolders(found.store):
        warn(f"`elmod forget` no longer reaches {found.store}; delete its folders once the new store works.")
    show_table([{"setting": key, "value": value} for key, value in settings.items()])
