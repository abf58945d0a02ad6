"""The base class and field types that all settings share."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo

BUNDLED = "bundled:"
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,99}$"
LIST_SUFFIXES = (".txt", ".list", ".lst", ".csv", ".tsv", ".gz", ".zst", ".xz")
# Mappings that only mean something as a whole.
SHARES = ("weights", "anneal_weights", "cluster_weights", "score_curve")


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def is_url(location: str) -> bool:
    return "://" in location


def absolute(location: str, base: Path) -> str:
    if is_url(location) or location.startswith(BUNDLED):
        return location
    return str((base / Path(location).expanduser()).resolve())


def anchor(location: str, info: ValidationInfo) -> str:
    """Makes a path absolute from the recipe's folder, so that it means the same wherever the home is used."""
    return absolute(location, (info.context or {}).get("base", Path.cwd()))


def entry_or_file(entry: str, info: ValidationInfo) -> str:
    """Returns an entry of a list as it is, and the name of a file of entries as an absolute path."""
    first, slash, _ = entry.partition("/")
    if is_url(entry) or not entry.strip():
        return entry
    # A dot before the first slash makes it a domain, as in example.org/robots.txt.
    has_domain = "." in first.strip(".")
    is_list = entry.lower().endswith(LIST_SUFFIXES)
    if slash:
        is_file = first in ("", ".", "..", "~") or (not has_domain and (is_list or _exists(entry, info)))
    else:
        is_file = is_list or _exists(entry, info)
    return anchor(entry, info) if is_file else entry


def _exists(path: str, info: ValidationInfo) -> bool:
    return Path(anchor(path, info)).is_file()


def _call(call: str, info: ValidationInfo) -> str:
    """Checks the name of a user's function, and makes the path of its file absolute."""
    where, _, name = call.strip().rpartition(":")
    is_file = where.lower().endswith(".py")
    if not name.isidentifier() or not (is_file or all(map(str.isidentifier, where.split(".")))):
        raise ValueError("it should be FILE.py:FUNCTION or MODULE:FUNCTION")
    return f"{anchor(where, info) if is_file else where}:{name}"


def is_unset(value: object) -> bool:
    """For `exclude_if`, so that a setting which a release adds changes no fingerprint until it is used."""
    return value is None or value == {}


def without_nulls(named: Any) -> Any:
    """Drops the names that are set to null, which is how a recipe removes one that it inherits."""
    if not isinstance(named, dict):
        return named
    return {name: value for name, value in named.items() if value is not None}


def as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Location = Annotated[str, Field(min_length=1), AfterValidator(anchor)]
Locations = Annotated[list[Location], BeforeValidator(as_list)]
Names = Annotated[list[str], BeforeValidator(as_list)]
Entries = Annotated[list[Annotated[str, AfterValidator(entry_or_file)]], BeforeValidator(as_list)]
Call = Annotated[str, AfterValidator(_call)]
SourceName = Annotated[str, Field(pattern=NAME_PATTERN)]
Share = Annotated[float, Field(ge=0, le=1)]
Score = Annotated[float, Field(ge=0, le=5)]


def merge(under: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    """Returns `under` with `over` laid on it.

    Mappings merge key by key. Shares, an empty `as_cloze` and all other values replace what is beneath.
    """
    merged = dict(under)
    for key, value in over.items():
        both_mappings = isinstance(value, dict) and isinstance(under.get(key), dict)
        replaces = key in SHARES or (key == "as_cloze" and value == {})
        merged[key] = merge(under[key], value) if both_mappings and not replaces else value
    return merged
