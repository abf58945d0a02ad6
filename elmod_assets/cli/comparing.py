"""`elmod ablate` and `elmod diff`."""

from typing import Annotated

from typer import Argument, Exit

from elmod_assets.cli import options as o
from elmod_assets.cli.terminal import say, show_changes, show_json, show_table, warn
from elmod_assets.errors import ElmodError

_NAMES = "A built-in one such as `quality`, perhaps with -paper, or a file. A wrong name lists them all."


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
    if comparison.failed:
        raise Exit(1)


def diff(
    settings: o.SetOption = None,
    recipe: o.RecipeOption = None,
    json: o.JsonOption = False,
    workers: o.Workers = None,
    home: o.HomeOption = None,
) -> None:
    """Curates a variant, and says what its corpus gains, loses and changes. The home's own stays as it is."""
    from elmod_assets import direct
    from elmod_assets.lineage.diff import assets_to_compare, difference
    from elmod_assets.store.build import Builder

    own = o.open_catalog(home)
    variant = o.open_catalog(home, recipe, settings)
    if not (recipe or settings):
        raise ElmodError("Name a variant with --set KEY=VALUE or --recipe.")
    direct.build(Builder(variant, workers, report=warn), *assets_to_compare(own, variant))
    own.release()
    outcome = difference(own, variant)
    if json:
        show_json(outcome)
        return
    sources = ", ".join(outcome.sources)
    if outcome.by_score:
        sources += ", as far as the mix takes their scores"
    say(f"Sources:   {sources}")
    say(f"Documents: {outcome.documents_before:,} -> {outcome.documents_after:,}")
    say(f"Words:     {outcome.words_before:,} -> {outcome.words_after:,}")
    show_changes(outcome.by_reason, "By reason")
    show_table(outcome.by_domain, "By domain")
