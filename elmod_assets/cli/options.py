"""Options that several commands share."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from elmod_assets.cli.terminal import warn

if TYPE_CHECKING:
    from elmod_assets.store.stage import Catalog

HomeOption = Annotated[
    str | None, Option("--home", metavar="DIR", help="The home. Default: $ELMOD_HOME, or ./elmod-home.")
]
RecipeOption = Annotated[
    str | None, Option("--recipe", metavar="NAME|FILE", help="demo, laptop, paper or a YAML file.")
]
SetOption = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Changes one setting. Repeatable.")
]
CheckpointOption = Annotated[
    str | None,
    Option(
        "--checkpoint",
        metavar="NAME",
        help="base, annealed, instruct, or a milestone's step or name. Default: the last phase trained.",
    ),
]
JsonOption = Annotated[bool, Option("--json", help="Writes JSON, and nothing else, to standard output.")]
Inputs = Annotated[
    list[str] | None, Argument(metavar="[INPUT]...", help="Files, folders or globs that become a crawl.")
]
CrawlOption = Annotated[
    list[str] | None, Option("--crawl", metavar="ID|latest", help="A crawl to add, or the inputs' name.")
]
MaxFiles = Annotated[
    int | None,
    Option("--max-files", min=1, metavar="N", help="Takes this many files, spread over the crawl."),
]
Until = Annotated[str | None, Option("--until", metavar="ASSET", help="Stops at this asset.")]
Workers = Annotated[int | None, Option("--workers", min=1, metavar="N", help="Default: one for each core.")]


def open_catalog(home: str | None, recipe: str | None = None, settings: list[str] | None = None) -> Catalog:
    """Returns the catalog of a home that exists, with its own recipe or a variant."""
    from elmod_assets.errors import ElmodError
    from elmod_assets.migration import migrate
    from elmod_assets.store.home import Home
    from elmod_assets.store.stage import Catalog

    found = Home.at(home)
    if not found.exists:
        raise ElmodError(
            f"There is no home at {found.path}; start one with `elmod run`, or name it with --home."
        )
    migrate(found)
    return Catalog(found, found.recipe(recipe, settings or ()))


def with_notices(catalog: Catalog) -> Catalog:
    """Prints the catalog's notices, and returns it."""
    for notice in catalog.notices:
        warn(notice)
    return catalog


def read_catalog(home: str | None, recipe: str | None = None, settings: list[str] | None = None) -> Catalog:
    """Returns a catalog for reading, which shows the last complete build of whatever is out of date."""
    from elmod_assets.lineage.reading import readable

    return with_notices(readable(open_catalog(home, recipe, settings)))


def model_catalog(
    home: str | None, recipe: str | None, settings: list[str] | None, checkpoint: str | None
) -> Catalog:
    """Returns a catalog whose model is the checkpoint, or else the last one that was trained."""
    from elmod_assets.last_build import last_model

    return with_notices(last_model(open_catalog(home, recipe, settings), checkpoint))
