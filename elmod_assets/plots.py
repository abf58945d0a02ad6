"""The few kinds of plot that the metadata and the experiments show. Each function returns a PNG."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import Any

_BLUE = "#3b6ea5"
_RED = "#b5452f"


def _axes(title: str, height: float = 3.0) -> Any:
    from matplotlib.figure import Figure

    axes = Figure((6.4, height), layout="constrained").subplots()
    axes.figure.suptitle(_plain(title), x=0.01, ha="left", fontsize=11)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _png(axes: Any) -> bytes:
    file = io.BytesIO()
    axes.figure.savefig(file, format="png", dpi=90)
    return file.getvalue()


def _plain(label: object) -> str:
    return str(label).replace("$", r"\$")  # or Matplotlib reads it as a formula


def bars(title: str, values: Mapping[str, int | float]) -> bytes:
    axes = _axes(title, 0.9 + 0.28 * len(values))
    drawn = axes.barh([*map(_plain, values)], list(values.values()), color=_BLUE)
    labels = [f"{value:,}" if isinstance(value, int) else f"{value:.3f}" for value in values.values()]
    axes.bar_label(drawn, labels, padding=3)
    axes.invert_yaxis()
    axes.margins(x=0.15)
    return _png(axes)


def dots(title: str, values: Mapping[str, float], spreads: Sequence[float]) -> bytes:
    axes = _axes(title, 0.9 + 0.28 * len(values))
    axes.errorbar(
        list(values.values()), [*map(_plain, values)], xerr=spreads, fmt="o", color=_BLUE, capsize=3
    )
    axes.invert_yaxis()
    axes.margins(y=0.1)
    return _png(axes)


def histogram(title: str, counts: Mapping[float, int], width: float, threshold: float) -> bytes:
    axes = _axes(title)
    axes.bar(list(counts), list(counts.values()), width * 0.95, align="edge", color=_BLUE)
    axes.axvline(threshold, color=_RED, label=f"threshold {threshold:g}")
    axes.legend(frameon=False)
    return _png(axes)


def curve(title: str, x: Sequence[float], y: Sequence[float], x_label: str) -> bytes:
    axes = _axes(title)
    axes.plot(x, y, color=_BLUE, linewidth=1, marker="." if len(x) < 30 else None)
    axes.set_xlabel(x_label)
    return _png(axes)


def matrix(title: str, counts: Sequence[Sequence[int]], rows: str, columns: str) -> bytes:
    axes = _axes(title, 3.6)
    axes.imshow(counts, cmap="Blues", origin="lower", vmax=2 * max(map(max, counts)))
    for y, row in enumerate(counts):
        for x, count in enumerate(row):
            axes.text(x, y, f"{count:,}", ha="center", va="center", fontsize=8)
    axes.set(xlabel=columns, ylabel=rows)
    return _png(axes)


def markdown_image(png: bytes) -> str:
    return f"![plot](data:image/png;base64,{base64.b64encode(png).decode()})"
