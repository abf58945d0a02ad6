"""Writing to the terminal."""

import json
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from elmod_assets.display import ACTIVE, cell, inert


def say(text: str = "") -> None:
    print(inert(text), flush=True)


def warn(text: str) -> None:
    print(inert(text), file=sys.stderr, flush=True)


def show_json(content: Any) -> None:
    from pydantic_core import to_json

    text = to_json(content, indent=1, inf_nan_mode="null", fallback=str, bytes_mode="hex").decode()
    # JSON escapes only some of the characters that a terminal acts on.
    print(ACTIVE.sub(lambda found: json.dumps(found[0])[1:-1], text))


def show_table(rows: Sequence[Mapping[str, Any]], title: str | None = None) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    if title:
        say(f"\n{title}")
    if not rows:
        say("  none")
        return
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for name in rows[0]:
        is_number = any(type(row[name]) in (int, float) for row in rows)
        table.add_column(Text(inert(name)), justify="right" if is_number else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(cell(value)) for value in row.values()))
    Console(width=None if sys.stdout.isatty() else 400).print(table)


def show_changes(changes: list[dict[str, Any]], title: str) -> None:
    """Shows a table of gains and losses. Each of a row's `examples` is named by its URL, or else its id."""
    rows = []
    for row in changes:
        examples = " ".join(example["url"] or example["doc_id"] for example in row["examples"])
        rows.append(row | {"examples": examples})
    show_table(rows, title)
