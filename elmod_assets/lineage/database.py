"""An in-memory DuckDB database that reads the store's Parquet files, and can cut and mask their text."""

import glob
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, cast

import duckdb
import polars as pl
import pyarrow as pa

from elmod_assets.crawl.url_masking import masked_ids, masked_urls
from elmod_assets.curate.masking.columns import MASKED_ON_READING
from elmod_assets.curate.masking.stage import masker_of
from elmod_assets.errors import ElmodError
from elmod_assets.lineage.sql_text import literal
from elmod_assets.store.files import is_remote
from elmod_assets.store.shard import Damaged, Shard, finished
from elmod_assets.store.stage import Catalog, Stage
from elmod_assets.text.spans import applied

_HIDDEN_SCHEMA = "_internal"  # no corpus can have this name
_SPANS = 'STRUCT("start" UINTEGER, "end" UINTEGER, "rule" VARCHAR)[]'


def _with_spans(texts: pa.ChunkedArray, spans: pa.ChunkedArray) -> pa.Array:
    return applied(pl.Series(texts), pl.Series(spans)).to_arrow()


def _masked_urls(urls: pa.ChunkedArray) -> pa.Array:
    return masked_urls(pl.Series(urls)).to_arrow()


def _masked_ids(ids: pa.ChunkedArray) -> pa.Array:
    return masked_ids(pl.Series(ids)).to_arrow()


def _masked_on_reading(
    catalogs: list[Catalog], catalog_numbers: Any, sources: Any, column_names: Any, values: Any
) -> pa.Array:
    """Masks each value with the masker of its source.

    All rows of one call have the same catalog and the same column. DuckDB passes no row with a NULL.
    """
    frame = pl.DataFrame({"source": pl.Series(sources), "value": pl.Series(values)}).with_row_index()
    masked = frame["value"].clone()
    for (source,), rows in frame.group_by("source"):
        mask = MASKED_ON_READING[column_names[0].as_py()]
        masker = masker_of(catalogs[catalog_numbers[0].as_py()], source)
        masked.scatter(rows["index"], mask(masker, rows["value"]))
    return masked.to_arrow()


def _unique_names(names: list[str]) -> list[str]:
    """Adds a number to each column name that an earlier column has too, as DuckDB does in a subquery."""
    unique: list[str] = []
    for name in names:
        if name in unique:
            numbered = (f"{name}_{number}" for number in count(1))
            unique.append(next(other for other in numbered if other not in names and other not in unique))
        else:
            unique.append(name)
    return unique


@contextmanager
def _reporting_damaged_shards() -> Iterator[None]:
    """Raises `Damaged` in place of a DuckDB error that names a shard whose checksum is wrong."""
    try:
        yield
    except duckdb.Error as error:
        for name in re.findall(r"""["'](/.+?/store/.+?\.parquet)["']""", str(error)):
            if not finished("", Path(name).with_suffix(""), verify=True):
                raise Damaged(Path(name)) from None
        raise


@contextmanager
def query_errors() -> Iterator[None]:
    """Turns DuckDB's error about a query that a user has written into a message of one line."""
    try:
        yield
    except duckdb.Error as error:
        raise ElmodError(" ".join(str(error).partition("\n\nLINE")[0].split())) from None


class Database:
    def __init__(self) -> None:
        self.connection = duckdb.connect(
            config={"autoinstall_known_extensions": False, "autoload_known_extensions": False}
        )
        self._catalogs: list[Catalog] = []
        self._table_count = 0
        self.connection.execute("SET enable_progress_bar = false")
        self.connection.execute(f"CREATE SCHEMA {_HIDDEN_SCHEMA}")
        self._add_function("with_spans", _with_spans, ["VARCHAR", _SPANS])
        self._add_function("masked_url", _masked_urls, ["VARCHAR"])
        self._add_function("masked_source_id", _masked_ids, ["VARCHAR"])
        self._add_function(
            "masked_on_reading",
            partial(_masked_on_reading, self._catalogs),
            ["INTEGER", "VARCHAR", "VARCHAR", "VARCHAR"],
        )

    def _add_function(self, name: str, function: Callable[..., pa.Array], parameters: list[str]) -> None:
        self.connection.create_function(name, function, parameters, "VARCHAR", type="arrow")  # type: ignore[call-overload]

    def register_catalog(self, catalog: Catalog) -> int:
        """Returns the number by which the SQL function `masked_on_reading` finds the catalog's maskers."""
        self._catalogs.append(catalog)
        return len(self._catalogs) - 1

    @_reporting_damaged_shards()
    def create_view(self, name: str, query: str) -> None:
        self.connection.execute(f"CREATE VIEW {name} AS {query}")

    @_reporting_damaged_shards()
    def table_of_query(self, query: str) -> str:
        """Stores the query's rows in a table that SHOW TABLES does not list, and returns its name."""
        self._table_count += 1
        name = f"{_HIDDEN_SCHEMA}.table_{self._table_count}"
        self.connection.execute(f"CREATE TABLE {name} AS {query}")
        return name

    def table_of_frame(self, frame: pl.DataFrame) -> str:
        """Copies the frame into a table that SHOW TABLES does not list, and returns its name."""
        self.connection.register("frame", frame.to_arrow())
        name = self.table_of_query("FROM frame")
        self.connection.unregister("frame")
        return name

    def table_of_shards(self, shards: list[Shard], stage: Stage, by_name: bool = False) -> str:
        """Returns the SQL that reads shards of a stage as one table. See `parquet` for `by_name`."""
        return self.parquet([shard.path for shard in shards], stage.schema, by_name)

    def parquet(self, files: list[Path], schema: pl.Schema, by_name: bool = False) -> str:
        """Returns the SQL that reads the files as one table. Without files it is empty and has `schema`.

        `by_name` allows files with different columns, but reads each one's footer first.
        """
        if not files:
            return self.table_of_frame(pl.DataFrame(schema=schema))
        if is_remote(files[0]) and not self.connection.filesystem_is_registered("s3"):
            self.connection.register_filesystem(cast(Any, files[0]).fs)
        paths = ", ".join(literal(glob.escape(str(file))) for file in files)
        return f"read_parquet([{paths}], hive_partitioning = false, union_by_name = {by_name})"

    @_reporting_damaged_shards()
    def rows(self, sql: str, *parameters: object, limit: int | None = None) -> list[dict[str, Any]]:
        cursor = self.connection.execute(sql, parameters)
        names = _unique_names([column[0] for column in cursor.description])
        rows = cursor.fetchmany(limit) if limit else cursor.fetchall()
        return [dict(zip(names, row, strict=True)) for row in rows]

    @_reporting_damaged_shards()
    def frame(self, sql: str, *parameters: object) -> pl.DataFrame:
        result = self.connection.sql(sql, params=parameters or None)
        if result is None:  # as after COPY
            return pl.DataFrame()
        table = result.to_arrow_table()
        return pl.DataFrame(table.rename_columns(_unique_names(table.column_names)))
