"""Writes the manual's page of all settings from their types and comments.

python -m elmod_assets.recipe.reference > docs/settings.md
"""

import ast
import inspect
import io
import json
import sys
import tokenize
from collections.abc import Iterator
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic_core import PydanticUndefined, to_jsonable_python

from elmod_assets.recipe.settings import Recipe
from elmod_assets.recipe.yaml_file import model_in

_HEADING = """# Settings

Every setting of a [recipe](recipes.md). A default applies where neither the recipe, one that it extends, nor
its [language](languages.md) gives a value. `python -m elmod_assets.recipe.reference` writes this page.
"""
_NAMES = {str: "text", int: "integer", float: "number", bool: "true or false", NoneType: "null"}
_BOUNDS = {"gt": ">", "ge": "≥", "lt": "<", "le": "≤"}


def _comments(model: type[BaseModel]) -> dict[str, str]:
    """Returns for each field the comment above it and the one beside it."""
    source = inspect.getsource(model)
    tokens = tokenize.generate_tokens(io.StringIO(source).readline)
    by_line = {
        token.start[0]: token.string.lstrip("# ") for token in tokens if token.type == tokenize.COMMENT
    }
    found = {}
    last = 0
    for node in ast.parse(source).body[0].body:  # type: ignore[attr-defined]
        if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name):
            lines = range(last + 1, (node.end_lineno or 0) + 1)
            found[node.target.id] = " ".join(by_line[line] for line in lines if line in by_line)
        last = node.end_lineno
    parent = model.__mro__[1]
    return (_comments(parent) if parent is not BaseModel else {}) | found


def _bounds(metadata: list[Any]) -> str:
    """Returns a field's limits as text, such as " ≥ 0, ≤ 1"."""
    rules = [rule for item in metadata for rule in (item.metadata if isinstance(item, FieldInfo) else [item])]
    found = ((sign, getattr(rule, name, None)) for name, sign in _BOUNDS.items() for rule in rules)
    return ",".join(f" {sign} {value}" for sign, value in found if value is not None)


def _type(annotation: Any) -> str:
    origin, inner = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _type(inner[0]) + _bounds(list(inner[1:]))
    if origin is Literal:
        return ", ".join(f"`{choice}`" for choice in inner)
    if origin in (Union, UnionType):
        return " or ".join(map(_type, inner))
    if origin is list:
        return f"list of {_type(inner[0])}"
    if origin is dict:
        return f"mapping from {_type(inner[0])} to {_type(inner[1])}"
    return "section" if model_in(annotation) else _NAMES[annotation]


def _default(field: FieldInfo) -> str:
    if field.default is PydanticUndefined:
        return "required"
    if isinstance(field.default, BaseModel):
        return ""
    return f"`{json.dumps(to_jsonable_python(field.default), ensure_ascii=False)}`"


def _sections(model: type[BaseModel], path: str, seen: dict[type[BaseModel], str]) -> Iterator[str]:
    """Yields the table of a section, and then those of the sections in it.

    `seen` has the heading of each section so far. One that occurs in several places is described once.
    """
    comments = _comments(model)
    rows = []
    inner = []
    for name, field in model.model_fields.items():
        key = f"{path}.{name}".lstrip(".")
        kind = _type(field.annotation) + _bounds(field.metadata)
        if section := model_in(field.annotation):
            if section not in seen:
                seen[section] = f"{key}.NAME" if get_origin(field.annotation) is dict else key
                inner.append(section)
            anchor = seen[section].replace(".", "").lower()
            link = f"[`{seen[section]}`](#{anchor})"
            kind = kind.replace("section", link if seen[section].startswith(key) else f"keys as under {link}")
        meaning = comments[name].replace("<", "&lt;").replace("|", "\\|")
        rows.append(f"| `{key}` | {kind} | {_default(field)} | {meaning} |\n")
    about = f"{inspect.cleandoc(model.__doc__).replace('<', '&lt;')}\n\n" if model.__doc__ else ""
    head = "| Setting | Type | Default | Meaning |\n|---|---|---|---|\n"
    yield f"## {path or 'Top level'}\n\n{about}{head}{''.join(rows)}"
    for section in inner:
        yield from _sections(section, seen[section], seen)


def page() -> str:
    return "\n".join([_HEADING, *_sections(Recipe, "", {})])


if __name__ == "__main__":
    sys.stdout.buffer.write(page().encode())
