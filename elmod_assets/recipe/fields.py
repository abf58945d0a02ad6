"""The base class and field types that all settings share."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo

BUNDLED = "bundled:"
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,99}$"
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
    """A relative path means the same file from whichever folder the home is used later."""
    return absolute(location, (info.context or {}).get("base", Path.cwd()))


def as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Location = Annotated[str, Field(min_length=1), AfterValidator(anchor)]
Locations = Annotated[list[Location], BeforeValidator(as_list)]
Names = Annotated[list[str], BeforeValidator(as_list)]
SourceName = Annotated[str, Field(pattern=NAME_PATTERN)]
Share = Annotated[float, Field(ge=0, le=1)]
Score = Annotated[float, Field(ge=0, le=5)]


def merge(under: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    """Mappings merge key by key; shares and any other value replace what is beneath them."""
    merged = dict(under)
    for key, value in over.items():
        both_mappings = isinstance(value, dict) and isinstance(under.get(key), dict)
        merged[key] = merge(under[key], value) if both_mappings and key not in SHARES else value
    return merged
