"""`elmod export`."""

import uuid
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from elmod_assets.cli import options as o
from elmod_assets.cli.terminal import say, show_table, warn
from elmod_assets.errors import ElmodError

if TYPE_CHECKING:
    from elmod_assets.store.stage import Catalog


def _corpus_format(to: Path, kind: str | None) -> str:
    """Returns the format that --format names, or else the one that the path ends in."""
    ending = to.suffix.lower().removeprefix(".")
    if ending not in ("parquet", "jsonl"):
        return kind or "parquet"
    if kind and kind != ending:
        raise ElmodError(f"{to} ends in .{ending}, but --format is {kind}; change one of them.")
    return ending


def _sources_to_export(catalog: Catalog, named: list[str] | None) -> list[str]:
    """Returns the sources that --source names, or else all in the target language that are curated."""
    from elmod_assets.curate.exclusions import EXCLUSIONS
    from elmod_assets.lineage.views import target_sources

    if named:
        for name in named:
            if name not in catalog.sources:
                raise ElmodError(f"The home has no source {name}; it has {', '.join(catalog.sources)}.")
        return named
    every = target_sources(catalog)
    built = [name for name in every if catalog.find(EXCLUSIONS, name)]
    if not built:
        raise ElmodError("No crawl is curated to its end yet; run `elmod run --until exclusions` first.")
    if left_out := [name for name in every if name not in built]:
        warn(f"Left out, since they are not built: {', '.join(left_out)}.")
    return built


def corpus(
    to: Annotated[
        Path, Option(metavar="PATH", help="A new folder, or one file ending in .parquet or .jsonl.")
    ],
    kind: Annotated[
        Literal["parquet", "jsonl", "megatron"] | None,
        Option("--format", case_sensitive=False, help="Default: as PATH ends, or else parquet."),
    ] = None,
    source: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A crawl or corpus. Default: all in the target language."),
    ] = None,
    min_score: Annotated[float | None, Option(help="Only documents with at least this fwe_de.")] = None,
    file_mb: Annotated[float, Option(min=0.01, help="The most MB of text in one file of a folder.")] = 256,
    workers: o.Workers = None,
    recipe: o.RecipeOption = None,
    settings: o.SetOption = None,
    home: o.HomeOption = None,
) -> None:
    """Writes the final corpus: masked, without what was cut, dropped or excluded."""
    from elmod_assets.export.corpus import export_corpus
    from elmod_assets.lineage.scrub import finish_takedowns
    from elmod_assets.store.pool import Pool
    from elmod_assets.store.runs import running

    chosen = _corpus_format(to, kind)
    catalog = o.read_catalog(home, recipe, settings)
    sources = _sources_to_export(catalog, source)
    run_id = uuid.uuid4().hex
    with running(catalog.home, run_id):
        documents = export_corpus(
            catalog, sources, chosen, to.expanduser().resolve(), min_score, Pool(workers), file_mb
        )
        finish_takedowns(catalog.home, run_id)
    say(f"Wrote {documents:,} documents to {to}.")


def model(
    to: Annotated[Path, Option(metavar="DIR", help="A new folder.")],
    kind: Annotated[
        Literal["transformers", "gguf", "executorch", "mlx", "web"], Option("--format", case_sensitive=False)
    ] = "transformers",
    checkpoint: o.CheckpointOption = None,
    recipe: o.RecipeOption = None,
    settings: o.SetOption = None,
    home: o.HomeOption = None,
) -> None:
    """Writes a checkpoint, once it has been checked in the format's own runtime."""
    from elmod_assets.export.destination import check_free
    from elmod_assets.export.models import ExportFacts, copy_out, export_of
    from elmod_assets.store.build import Builder

    folder = to.expanduser().resolve()
    check_free(folder)
    catalog = o.model_catalog(home, recipe, settings, checkpoint)
    export = export_of(Builder(catalog, report=warn), kind)
    copy_out(export, folder)
    facts = ExportFacts.of(export)
    show_table(facts.models)
    say(f"Wrote {checkpoint or facts.checkpoint} to {to}.")


def card(recipe: o.RecipeOption = None, settings: o.SetOption = None, home: o.HomeOption = None) -> None:
    """Writes the data card to standard output."""
    from elmod_assets.export.data_card import DATA_CARD

    say(o.read_catalog(home, recipe, settings).need(DATA_CARD).checked("card").read_text("utf-8"))
