"""Values and names as they are written into SQL."""


def literal(value: str | float) -> str:
    """Returns the SQL for a string or a number."""
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    if value == int(value) and abs(value) < 1e15:
        return str(int(value))
    # DuckDB would read 0.1 as a decimal, which it need not round as the filters did.
    return f"{value!r}::DOUBLE"


def quoted(name: str) -> str:
    """Returns the SQL for the name of a column or a schema."""
    return '"' + name.replace('"', '""') + '"'
