"""Single steps of the pipeline, on your own strings. They need no home."""

from collections.abc import Iterable, Mapping

import polars as pl

from elmod_assets.errors import ElmodError
from elmod_assets.recipe.curation import Extract, Masking
from elmod_assets.recipe.language import load_language
from elmod_assets.recipe.yaml_file import validate


def extract(html: str | bytes, language: str = "de") -> str:
    """Returns the page's main text as Markdown, or "" if it has none. It is not masked.

    Unlike a run, it keeps a page that is not in `language`, which only decides how the text is normalized.
    """
    from elmod_assets.crawl.html import Extractor
    from elmod_assets.crawl.record import Record
    from elmod_assets.text.normalize import normalized

    definition = load_language(language)
    if isinstance(html, str):  # its <meta charset> no longer applies
        record = Record(0, html=html.encode("utf-8", "ignore"), charset="utf-8")
    else:
        record = Record(0, html=html)
    record = Extractor(Extract(min_markers=0), definition).extract(record)
    if record.reason:
        raise ElmodError(
            f"The page is not parsed, for {record.reason}: {record.value}, above {record.threshold}."
        )
    text = record.text or ""
    return pl.select(normalized(pl.lit(text))).item() if definition.code else text


def mask(text: str, language: str = "de", own: Mapping[str, Mapping[str, str]] | None = None) -> str:
    """Returns the text with placeholders for personal data. `own` is shaped like `masking.own`."""
    from elmod_assets.curate.masking.masker import Masker

    settings = validate(Masking, {"own": own or {}}, "the call")
    return Masker.of(load_language(language), settings.entities, settings.own).mask(text)


def score(texts: Iterable[str]) -> list[float]:
    """Returns the educational score of each German text by the starter scorer, from 0 to 5."""
    from elmod_assets.quality.linear import load
    from elmod_assets.quality.scorer import STARTER

    if isinstance(texts, str):
        raise ElmodError("`score` takes several texts; for one, call score([text]).")
    series = pl.Series(list(texts), dtype=pl.String)
    if series.has_nulls():
        raise ElmodError(f"Text {series.is_null().arg_true()[0]} is None; leave it out.")
    return load(STARTER / "scorer.npz").predict(series).to_list() if len(series) else []
