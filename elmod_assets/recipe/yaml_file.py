"""Reading settings from YAML, with errors that name the key and the nearest valid one."""

import difflib
import re
import typing
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from elmod_assets.errors import ElmodError

MAX_BYTES = 4 << 20


class _Loader(yaml.SafeLoader):
    """Refuses a key that is given twice. YAML keeps the last, which would drop a whole section unnoticed."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


# YAML 1.1 reads 1e6 and 3e-4 as text.
_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"^\d+\.?\d*[eE][-+]?\d+$"), "0123456789")


def parse(text: str | bytes, origin: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ElmodError(f"{origin} is not valid YAML at line {line}: {error.problem}.") from None
    except yaml.YAMLError, RecursionError:
        raise ElmodError(f"{origin} is not YAML text; save it as UTF-8.") from None


def read_mapping(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_BYTES:
        raise ElmodError(f"{path} is over {MAX_BYTES >> 20} MB, too large for a file of settings.")
    content = parse(path.read_bytes(), str(path)) or {}
    if not isinstance(content, dict):
        raise ElmodError(f"{path} must hold `key: value` settings.")
    return content


def nearest(word: str, valid: Iterable[str]) -> str:
    """Returns the valid word that is most like this one."""
    return next(iter(difflib.get_close_matches(word.lower(), list(valid), n=1, cutoff=0)), "")


def model_in(annotation: Any) -> type[BaseModel] | None:
    """Returns the model that a type is or holds, as `dict[str, Corpus]` holds `Corpus`."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(model_in, typing.get_args(annotation))), None)


def _keys(model: type[BaseModel], path: list[str]) -> Iterable[str]:
    """Yields every dotted key of `model`. In a mapping, the user's name is taken from `path`, or is NAME."""
    for name, field in model.model_fields.items():
        yield name
        if inner := model_in(field.annotation):
            steps = [name]
            if typing.get_origin(field.annotation) is dict:
                steps.append(path[1] if len(path) > 1 and path[0] == name else "NAME")
            yield from (".".join([*steps, key]) for key in _keys(inner, path[len(steps) :]))


def problem_in(error: ErrorDetails) -> str:
    """Returns pydantic's complaint about a value as the end of a sentence."""
    return error["msg"].removeprefix("Value error, ").replace("Input should", "it should")


def _sentence(model: type[BaseModel], error: ErrorDetails, origin: str) -> str:
    # pydantic puts the members of a union into the path too.
    path = [str(step) for step in error["loc"] if "[" not in str(step) and step != "constrained-int"]
    value = error["input"]
    if error["type"] == "extra_forbidden":
        while isinstance(value, dict) and len(value) == 1:  # the rest of a dotted key
            ((step, value),) = value.items()
            path.append(str(step))
        key = ".".join(path)
        valid = list(_keys(model, path))
        same_name = [other for other in valid if other.rpartition(".")[2] == path[-1]]
        return f"There is no setting {key} in {origin}; did you mean {nearest(key, same_name or valid)}?"
    if not path:
        return f"In {origin}, {problem_in(error)}."
    if isinstance(value, dict):
        return f"In {origin}, {'.'.join(path)}: {problem_in(error)}."
    return f"In {origin}, {'.'.join(path)} is {value!r}, but {problem_in(error)}."


def validate[M: BaseModel](model: type[M], content: dict[str, Any], origin: str, **context: Any) -> M:
    try:
        return model.model_validate(content, context=context)
    except ValidationError as error:
        raise ElmodError(_sentence(model, error.errors()[0], origin)) from None
