"""Values as people read them, in the terminal and the explorer. Whatever came from a crawl stays inert."""

import re
from typing import Any

# Control characters, which can move the cursor or retitle the window, and marks that reverse the text.
ACTIVE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_CELL_CHARACTERS = 300


def inert(text: str) -> str:
    """Replaces the characters that a terminal would act on with their escape sequences."""
    return ACTIVE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def cell(value: Any) -> str:
    """Returns a value as one short line for a table."""
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) or abs(value) >= 1e4 else f"{value:.4g}"
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        value = ", ".join(value)
    text = " ".join(str(value).split())
    return inert(text if len(text) <= _CELL_CHARACTERS else text[:_CELL_CHARACTERS] + " …")
