"""Values and names as they are written into SQL."""


def literal(value: str | float) -> str:
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    # DuckDB would read 0.1 as a decimal, which it need not round as the filters did.
    return str(int(value)) if value == int(value) and abs(value) < 1e15 else f"{value!r}::DOUBLE"


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
