"""Reading the labelled pages that a model is fitted on."""

import io
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from elmod_assets.crawl.page.encoding import to_utf8
from elmod_assets.crawl.warc import read_warc
from elmod_assets.errors import BadFile, ElmodError
from elmod_assets.recipe.curation import Extract


class Snippets(BaseModel):
    """Passages that a page's main text must and must not contain."""

    wanted: list[str] = Field([], alias="with")
    unwanted: list[str] = Field([], alias="without")


class _Row(BaseModel):
    url: str
    html: str
    text: str
    page_type: str = ""


@dataclass(frozen=True)
class Example:
    """A page with its whole main text, or else with snippets."""

    source: str  # the name of the file with its label
    url: str
    html: bytes  # UTF-8
    text: str | None = None
    snippets: Snippets = field(default_factory=lambda: Snippets.model_validate({}))
    page_type: str = ""


def read_pages(path: Path) -> Iterator[Example]:
    """Reads JSONL, which may be compressed."""
    with io.BufferedReader(pa.input_stream(path)) as lines:
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            try:
                row = _Row(**json.loads(line))
            except ValueError, TypeError:
                raise ElmodError(
                    f"Line {number} of {path} is no labelled page; give JSON with `url`, `html` and `text`."
                ) from None
            html = row.html.encode(errors="replace")
            yield Example(path.name, row.url, html, row.text, page_type=row.page_type)


def read_snippets(path: Path, warcs: Path) -> Iterator[Example]:
    """`path` maps URLs to their snippets, and `warcs` is a WARC file or a folder with the pages."""
    try:
        labels = TypeAdapter(dict[str, Snippets]).validate_json(path.read_bytes())
    except ValidationError:
        raise ElmodError(f"{path} holds no snippets; map each URL to lists `with` and `without`.") from None
    for file in sorted(warcs.rglob("*.warc.gz")) if warcs.is_dir() else [warcs]:
        try:
            with file.open("rb") as stream:
                for record in read_warc(stream, Extract().max_page_bytes):
                    if record.html and record.url in labels:
                        html = to_utf8(record.html, record.charset)
                        yield Example(path.name, record.url, html, snippets=labels.pop(record.url))
        except BadFile as error:
            raise ElmodError(f"{file} {error}; replace it.") from None
