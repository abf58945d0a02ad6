"""`elmod fit-extractor`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from elmod_assets.cli.terminal import say, warn
from elmod_assets.errors import ElmodError


def fit_extractor(
    pages: Annotated[
        list[Path], Argument(help="JSONL files with each page's url, html and main text.", dir_okay=False)
    ],
    out: Annotated[Path, Option(metavar="FILE", help="Where to write the model.", dir_okay=False)],
    snippets: Annotated[
        tuple[Path, Path] | None,
        Option(metavar="JSON WARCS", help="More pages: their snippets, and the WARC files that hold them."),
    ] = None,
    from_scratch: Annotated[
        bool, Option("--from-scratch", help="Fits a new model instead of adapting the bundled one.")
    ] = False,
) -> None:
    """Fits the model that chooses a page's main text, for the setting extract.model."""
    from elmod_assets.crawl.page import fitting
    from elmod_assets.crawl.page.examples import read_pages, read_snippets
    from elmod_assets.crawl.page.model import load_model

    examples = [example for path in pages for example in read_pages(path)]
    if snippets:
        examples += read_snippets(*snippets)
    labelled = [page for page in map(fitting.label, examples) if page]
    if not labelled:
        raise ElmodError("No page can be learned from; give each page a `text` that stands in its `html`.")
    if unusable := len(examples) - len(labelled):
        warn(f"Left out {unusable:,} of {len(examples):,} pages, whose HTML lacks much of their text.")
    model = fitting.fit(labelled) if from_scratch else fitting.adapt(load_model(None), labelled)
    model.save(out)
    say(f"Fitted on {len(labelled):,} pages. Use it with --set extract.model={out}")
