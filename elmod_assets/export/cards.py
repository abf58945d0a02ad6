"""What the cards share. They get published, so they name no local path and no key."""

import re
from pathlib import Path
from typing import Any

from elmod_assets.recipe.fields import BUNDLED, is_url

_BUNDLED = {"stdlib": ("Python's standard library", "PSF-2.0")}
_SAMPLE = ("ELMOD's sample, model-written", "as ELMOD's")


def _escaped(value: object) -> str:
    """Returns a value as Markdown text, so that a name from a crawl or a recipe cannot become markup."""
    text = f"{value:,}" if type(value) is int else " ".join(str(value).split())
    return re.sub(r"([\\`*\[\]<>|!&])", r"\\\1", text)


def origin_of(inputs: list[str], licence: str | None) -> tuple[str, str]:
    """Returns what a card says of where the inputs are from, and of their licence."""
    if inputs[0].startswith(BUNDLED):
        return _BUNDLED.get(inputs[0].removeprefix(BUNDLED), _SAMPLE)
    names = [
        # A URL loses its query and its user and password, which may be keys.
        re.sub(r"\?.*|(?<=://)[^/]*@", "", given) if is_url(given) else f"local: {Path(given).name}"
        for given in inputs
    ]
    return ", ".join(names[:3]), licence or "not stated in the recipe"


def render(name: str, facts: dict[str, Any]) -> str:
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        finalize=_escaped,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(f"{name}.jinja").render(facts)


def body_of(card: Path) -> str:
    """Returns the card's text without its front matter."""
    return card.read_text("utf-8").split("---\n", 2)[2]
