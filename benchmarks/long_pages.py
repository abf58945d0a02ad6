"""Whether extraction's time grows linearly with a page, for markup that is repeated many times.

    python -m benchmarks.long_pages

Ten times the markup should take about ten times as long. Quadratic growth would give a hundred.
"""

import time

from elmod_assets import extract
from elmod_assets.cli.terminal import show_table

# Each has the markup that opens it, and the piece that is repeated.
SHAPES = [
    ("<select>", "<option>Wahl"),
    ("<ol reversed>", "<li>Punkt"),
    ("<table>", "<tr><td rowspan=9>1<td colspan=999>2"),
    ("<table><tr>", "<td>1"),
    ("<p>", "x<sup>2</sup> "),
    ("<p>", "<math><mi>x</mi></math> "),
    ("<p><math>", "<mi>x</mi>"),
    ("<p>", "<span class=MathJax>x</span><script type=math/tex>x</script>"),
    ("<pre>", "<span>``` </span>\n"),
    ("<p>", "<meta name=a content=b>"),
    ("<table>", "<div>Text</div>"),
    ("", "<h2>Titel</h2>Text<br><br>"),
]


def milliseconds(page: str) -> float:
    """The least CPU time of three runs."""
    times = []
    for _ in range(3):
        started = time.process_time()
        extract(page)
        times.append(1000 * (time.process_time() - started))
    return min(times)


def main() -> None:
    rows = []
    for start, piece in SHAPES:
        short, long = (milliseconds(start + piece * count) for count in (5000, 50_000))
        rows.append({"markup": (start + piece)[:40], "5,000 times, ms": short, "50,000 times, ms": long})
    show_table(rows)


if __name__ == "__main__":
    main()
