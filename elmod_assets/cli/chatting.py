"""`elmod chat`."""

import sys
from typing import Annotated

from typer import Option

from elmod_assets.cli import options as o
from elmod_assets.cli.terminal import say, warn
from elmod_assets.display import inert
from elmod_assets.errors import ElmodError


def chat(
    system: Annotated[str | None, Option(metavar="TEXT", help="A system message.")] = None,
    temperature: Annotated[float, Option(min=0, help="0 always takes the likeliest token.")] = 0.7,
    max_tokens: Annotated[int, Option(min=1, help="Of one answer; at most half the context.")] = 512,
    checkpoint: o.CheckpointOption = None,
    recipe: o.RecipeOption = None,
    settings: o.SetOption = None,
    home: o.HomeOption = None,
) -> None:
    """Talks to a model, a line at a time. /new starts afresh, and Ctrl-D ends."""
    from elmod_assets.export.models import FOLDER, export_of
    from elmod_assets.store.build import Builder

    catalog = o.model_catalog(home, recipe, settings, checkpoint)
    export = export_of(Builder(catalog, report=warn), "transformers")
    from elmod_assets.export.conversation import Conversation

    conversation = Conversation(export.checked(FOLDER), system, temperature, max_tokens)
    if not conversation.is_chat:
        warn("This model is not fine-tuned, so it continues each line.")
    prompt = "> " if sys.stdin.isatty() else ""
    while True:
        print(prompt, end="", flush=True)
        line = sys.stdin.readline()
        if not line:
            return
        if line.strip() == "/new":
            conversation.turns.clear()
        elif line.strip():
            try:
                conversation.answer(line.strip(), lambda piece: print(inert(piece), end="", flush=True))
                say()
            except ElmodError as error:
                warn(str(error))
