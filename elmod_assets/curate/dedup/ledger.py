"""Tables on disk with a row for each document that one deduplication looks at."""

from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import DTypeLike

_ID = np.dtype("S28")


class Table:
    """Rows are appended, then mapped; the operating system decides how much of it stays in memory."""

    def __init__(self, path: Path, dtype: DTypeLike, width: int = 1) -> None:
        self._path, self._dtype, self._width = path, np.dtype(dtype), width
        self.rows = 0
        path.write_bytes(b"")

    def append(self, rows: np.ndarray) -> np.ndarray:
        """Returns the new rows' numbers."""
        with self._path.open("ab") as file:
            file.write(np.ascontiguousarray(rows, self._dtype).data)
        self.rows += len(rows)
        return np.arange(self.rows - len(rows), self.rows)

    def mapped(self, rows: int | None = None) -> np.ndarray:
        """With `rows`, the table is first filled up with zeros."""
        self.rows = rows or self.rows
        shape = (max(1, self.rows), self._width)
        return np.asarray(np.memmap(self._path, self._dtype, "r+", shape=shape))[: self.rows]


class Ids(Table):
    def __init__(self, path: Path) -> None:
        super().__init__(path, _ID)

    def add(self, ids: pl.Series) -> np.ndarray:
        return self.append(np.array(ids.to_list(), _ID))

    def at(self, rows: np.ndarray) -> pl.Series:
        return pl.Series(self.mapped()[rows, 0].tolist(), dtype=pl.Binary).cast(pl.String)
