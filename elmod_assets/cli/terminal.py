"""Writing to the terminal. Whatever came from a crawl stays inert text."""

import json
import re
import sys
from collections.abc import Mapping, Sequence
from typing import Any

# Control characters, which can move the cursor or retitle the window, and marks that reverse the text.
_ACTIVE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_CELL_CHARACTERS = 300


def inert(text: str) -> str:
    return _ACTIVE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def say(text: str = "") -> None:
    print(inert(text), flush=True)


def warn(text: str) -> None:
    print(inert(text), file=sys.stderr, flush=True)


def show_json(content: Any) -> None:
    from pydantic_core import to_json

    text = to_json(content, indent=1, inf_nan_mode="null", fallback=str, bytes_mode="hex").decode()
    print(_ACTIVE.sub(lambda found: json.dumps(found[0])[1:-1], text))


def cell(value: Any) -> str:
    if isinstance(value, bool) or value is None:
        return {None: "", True: "yes", False: "no"}[value]
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) or abs(value) >= 1e4 else f"{value:.4g}"
    listed = isinstance(value, list) and all(isinstance(item, str) for item in value)
    text = " ".join((", ".join(value) if listed else str(value)).split())
    return inert(text if len(text) <= _CELL_CHARACTERS else text[:_CELL_CHARACTERS] + " …")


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
