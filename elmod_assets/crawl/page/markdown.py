"""Writing a page's blocks as Markdown."""

import re
from itertools import groupby

from elmod_assets.crawl.page import marks
from elmod_assets.crawl.page.layout import Layout
from elmod_assets.crawl.page.scripts import write_scripts
from elmod_assets.crawl.page.tree import NO_NUMBER

_BACKTICKS = re.compile("`{3,}")
_OWN_BULLET = re.compile(r"[•·▪●‣◦]\s*(?=\S)")
# These bounds keep the output in proportion to the page.
_DEEPEST = 8  # lists and quotations inside each other
_MOST_COLUMNS = 64  # that are padded or spanned
_LETTERS = list("abcdefghijklmnopqrstuvwxyz")
_ROMAN_ONES = ["", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix"]
_ROMAN = ["x" * (number // 10) + _ROMAN_ONES[number % 10] for number in range(1, 40)]


def run_texts(layout: Layout) -> list[str]:
    return layout.text.tobytes().decode(errors="replace").split("\0")


def _fenced(code: str) -> str:
    """Returns the code between fences that are longer than any run of backticks in it."""
    fence = "`" * max((len(ticks) + 1 for ticks in _BACKTICKS.findall(code)), default=3)
    lines = code.rstrip().split("\n")
    first = next((at for at, line in enumerate(lines) if line.strip()), 0)
    return "\n".join([fence, *lines[first:], fence])


def _pipe_table(rows: list[dict[int, str]]) -> str:
    """Writes rows that map columns to their text. Markdown needs a header, so the first row is one."""
    columns = sorted({column for row in rows for column in row})
    padded = columns[:_MOST_COLUMNS]
    lines = [[rows[0].get(column, "") for column in columns], ["---"] * len(columns)]
    for row in rows[1:]:
        rest = [text for column, text in row.items() if column > padded[-1]]
        lines.append([row.get(column, "") for column in padded] + rest)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


class Writer:
    """Writes the blocks of one page, in their order."""

    def __init__(self, layout: Layout) -> None:
        self._nodes, self._around = layout.nodes, layout.around
        self._texts = run_texts(layout)
        # Lists are several times faster to index than arrays of records.
        around = layout.around.take(layout.runs["block"])
        self._cells, self._headings, self._holders = (
            around[name].tolist() for name in ("cell", "heading", "holder")
        )
        self._is_code = (layout.runs["within"] & marks.PRE > 0).tolist()
        self._indents: dict[int, str] = {}  # of the items that have got their marker

    def block(self, start: int, end: int) -> str:
        """Returns the block that consists of these runs."""
        if end == start + 1 and not self._holders[start]:
            return self._part(range(start, end))
        pieces: list[str] = []
        for _, group in groupby(range(start, end), self._part_key):
            runs = list(group)
            if text := self._part(range(runs[0], runs[-1] + 1)):
                first, later, is_new_item = self._prefixes(self._holder_of(runs[0]))
                if pieces:
                    pieces.append("\n" if is_new_item else f"\n{later.rstrip()}\n")
                if is_new_item and (bullet := _OWN_BULLET.match(text)):
                    text = text[bullet.end() :]
                elif is_new_item and first.endswith(". "):
                    text = text.removeprefix(first.split()[-1] + " ")  # the page wrote the number itself
                pieces.append(first + text.replace("\n", "\n" + later))
        return "".join(pieces)

    def _part_key(self, run: int) -> int:
        """Returns a key that the runs of one table, or of one heading, share. Any other run has its own."""
        if self._cells[run]:
            return self._around["table"][self._cells[run]]
        return self._headings[run] or -run - 1

    def _holder_of(self, run: int) -> int:
        """Returns the list item or quotation that the run is in. A list inside a cell does not count."""
        return self._around["holder"][self._cells[run]] if self._cells[run] else self._holders[run]

    def _part(self, runs: range) -> str:
        """Writes one table, heading, piece of code or paragraph."""
        first = runs[0]
        if self._cells[first]:
            return self._table(runs)
        if self._headings[first]:
            text, level = self._one_line(runs), self._nodes["number"][self._headings[first]]
            return f"{'#' * min(max(level, 1), 6)} {text}" if text else ""
        text = write_scripts(self._texts[first])
        return _fenced(text) if self._is_code[first] and text.strip() else text.strip()

    def _one_line(self, runs: range) -> str:
        return " ".join(" ".join([write_scripts(self._texts[run]) for run in runs]).split())

    def _marker(self, item: int) -> str:
        """Returns what begins a list's item, such as "- " or "3. "."""
        number = self._nodes["number"][item]
        if number == NO_NUMBER:
            return "- "
        style, labels = self._nodes["marks"][item], []
        if style & marks.LETTERED:
            labels = _LETTERS
        elif style & marks.ROMAN:
            labels = _ROMAN
        if not 1 <= number <= len(labels):
            return f"{number}. "
        # Markdown has only digits, but a law's text refers to its items by their letters.
        label = labels[number - 1]
        return f"- {label.upper() if style & marks.CAPITALS else label}) "

    def _prefixes(self, holder: int) -> tuple[str, str, bool]:
        """Returns what goes before a part's first line and its later ones, and whether it begins an item."""
        first, later, is_new_item = "", "", False
        for _ in range(_DEEPEST):
            if not holder:
                break
            if self._nodes["marks"][holder] & marks.QUOTE:
                marker = indent = "> "
            elif holder in self._indents:
                marker = indent = self._indents[holder]
            else:
                marker, is_new_item = self._marker(holder), True
                indent = self._indents[holder] = " " * (marker.index(" ") + 1)
            first, later = marker + first, indent + later
            holder = self._around["holder"][self._nodes["parent"][holder]]
        return first, later, is_new_item

    def _table(self, runs: range) -> str:
        """Writes a table. A cell that spans several places has its text in the first one."""
        texts = {}
        for cell, group in groupby(runs, self._cells.__getitem__):
            in_cell = list(group)
            texts[cell] = self._one_line(range(in_cell[0], in_cell[-1] + 1)).replace("|", "\\|")
        first_row, last_cell = self._nodes["parent"][self._cells[runs[0]]], self._cells[runs[-1]]
        nodes = self._nodes[first_row : last_cell + 1]
        places = (nodes["marks"] & marks.CELL).nonzero()[0]
        fields = (nodes[name][places].tolist() for name in ("parent", "colspan", "rowspan"))
        cells = zip((places + first_row).tolist(), *fields, strict=True)
        rows: list[dict[int, str]] = []
        taken_until: dict[int, int] = {}  # for each column, the first row that no cell above reaches into
        for number, (_, row) in enumerate(groupby(cells, lambda cell: cell[1])):
            column, filled = 0, {}
            for cell, _, colspan, rowspan in row:
                while column < _MOST_COLUMNS and taken_until.get(column, 0) > number:
                    column += 1
                if texts.get(cell):
                    filled[column] = texts[cell]
                width = min(max(colspan, 1), _MOST_COLUMNS)
                if rowspan > 1:
                    taken_until.update(dict.fromkeys(range(column, column + width), number + rowspan))
                column += width
            if filled:
                rows.append(filled)
        return _pipe_table(rows) if rows else ""
