"""The `elmod` command. Each command imports what it needs when it runs, so that --help is quick."""

import sys
from collections.abc import Callable

import typer

from elmod_assets.cli import (
    asking,
    building,
    changing,
    chatting,
    checkpoints,
    comparing,
    deploying,
    erasing,
    exporting,
    fitting,
    serving,
)
from elmod_assets.cli.terminal import warn
from elmod_assets.collector import collect_less_often
from elmod_assets.errors import ElmodError, store_errors

app = typer.Typer(
    help="From Common Crawl to a German-first language model.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
export = typer.Typer(
    help="Writes the corpus, the model or the data card out of the store.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
command: Callable[..., None]
for command in (exporting.corpus, exporting.model, exporting.card):
    export.command()(command)
_COMMANDS: list[tuple[Callable[..., None], ...]] = [
    (building.run, building.plan, changing.use, changing.refresh, changing.remove, deploying.deploy),
    (comparing.diff, comparing.ablate, fitting.fit_extractor, serving.ui),
    (checkpoints.milestones, checkpoints.evaluate, chatting.chat),
    (asking.sql, asking.explain, asking.trace, asking.whatif, asking.anonymize),
    (erasing.forget, erasing.gc),
]
for group in _COMMANDS:
    for command in group:
        app.command()(command)
app.add_typer(export, name="export")


def main() -> None:
    collect_less_often()
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    try:
        with store_errors():
            app()
    except ElmodError as error:
        warn(str(error))
        sys.exit(1)
    except OSError as error:
        warn(
            f"{error.filename or 'A file'} cannot be used ({error.strerror or error}); fix that and "
            "run again."
        )
        sys.exit(1)
