"""`elmod ablate`."""

from typing import Annotated

from typer import Argument, Exit

from elmod_assets.cli import options as o
from elmod_assets.cli.terminal import say, show_json, show_table, warn

_NAMES = (
    "quality, tokenizers, schedules, power-search, translation or masking, perhaps with -paper; or a file."
)


def ablate(
    experiment: Annotated[str, Argument(metavar="NAME|FILE", help=_NAMES)],
    json: o.JsonOption = False,
    recipe: o.RecipeOption = None,
    settings: o.SetOption = None,
    workers: o.Workers = None,
    home: o.HomeOption = None,
) -> None:
    """Trains a set of recipe variants and compares them."""
    from elmod_assets.experiments.run import run_experiment
    from elmod_assets.store.build import Builder

    builder = Builder(o.open_catalog(home), workers, report=warn)
    comparison = run_experiment(builder, experiment, recipe, settings or [])
    if json:
        show_json(comparison.rows)
    else:
        show_table(comparison.rows, comparison.question)
        say(f"\nThe plot is {comparison.plot}.")
    for variant, why in comparison.failed.items():
        warn(f"{variant} has no result: {why}")
    raise Exit(bool(comparison.failed))
