"""From a recipe's name or file, plus --set, to a complete and checked Recipe."""

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self

import yaml

from elmod_assets.errors import ElmodError
from elmod_assets.recipe.fields import LIST_SUFFIXES, SHARES, merge
from elmod_assets.recipe.language import load_language
from elmod_assets.recipe.nulls import spelled_out
from elmod_assets.recipe.settings import CODE, ENGLISH, GERMAN, RESERVED_NAMES, Recipe
from elmod_assets.recipe.yaml_file import nearest, parse, read_mapping, validate

BUILTIN = {path.stem: path for path in sorted((Path(__file__).parent / "builtin").iterdir())}
_CORPUS_DEFAULTS = {ENGLISH: {"language": "en"}, CODE: {"language": "code", "deduplicate_passages": False}}


@dataclass(frozen=True)
class Draft:
    """What a user wrote: a built-in recipe's name, and changes to it with their paths made absolute."""

    extends: str | None
    changes: dict[str, Any]

    @classmethod
    def read(cls, name: str, folder: Path | None = None, chain: tuple[Path, ...] = ()) -> Self:
        """Reads a built-in recipe or a file. `chain` has the files that extend it, to catch a circle."""
        if name.lower() in BUILTIN:
            return cls(name.lower(), {})
        path = ((folder or Path.cwd()) / Path(name).expanduser()).resolve()
        if not path.is_file():
            raise ElmodError(f"There is no recipe {name}; name a YAML file or one of {', '.join(BUILTIN)}.")
        if path in chain:
            raise ElmodError(f"{path} extends itself; remove one `extends`.")
        content = read_mapping(path)
        parent = content.pop("extends", None)
        draft = cls.read(str(parent), path.parent, (*chain, path)) if parent else cls(None, {})
        return draft._changed(content, str(path), path.parent)

    def with_settings(self, assignments: Iterable[str]) -> Self:
        """Returns the draft with these changes, each KEY=VALUE as --set takes it."""
        content: dict[str, Any] = {}
        for assignment in assignments:
            key, equals, text = assignment.partition("=")
            if not equals:
                raise ElmodError(f"--set needs KEY=VALUE, such as mix.min_score=3, but got {assignment}.")
            value = parse(text, f"The value of {key}")
            steps = key.strip().split(".")
            if len(steps) == 3 and steps[1] in SHARES:  # one source's share, with the others as they are
                present = validate(Recipe, merge(self._content(), content), "the recipe").model_dump()
                source = steps.pop()
                section, shares = steps
                value = present.get(section, {}).get(shares, {}) | {source: value}
            for step in reversed(steps):
                value = {step: value}
            content = spelled_out(merge(content, value), self._content())
        return self._changed(content, "the recipe", Path.cwd())

    def _changed(self, content: dict[str, Any], origin: str, folder: Path) -> Self:
        """Checks the changes, and returns the draft with them. Their paths are relative to `folder`."""
        content = spelled_out(content, self._content())
        whole = validate(Recipe, merge(self._content(), content), origin, base=folder)
        validated = _pick(whole.model_dump(mode="json"), content)
        return type(self)(self.extends, merge(self.changes, validated))

    def _content(self) -> dict[str, Any]:
        builtin = deepcopy(_builtin(self.extends)) if self.extends else {}
        return merge(builtin, self.changes)

    def to_yaml(self) -> str:
        head = {"extends": self.extends} if self.extends else {}
        return yaml.safe_dump(head | self.changes, allow_unicode=True, sort_keys=False)

    def resolve(self) -> Recipe:
        """Returns the complete recipe, with its languages' defaults filled in."""
        content = _with_language(merge(_CORPUS_DEFAULTS, self._content()), "de")
        target = content["language"]
        for name in (ENGLISH, CODE):
            content[name] = _with_language(content[name], target)
        content["extra"] = {
            name: _with_language(corpus, target) for name, corpus in content.get("extra", {}).items()
        }
        recipe = validate(Recipe, content, "the recipe")
        _check_names(recipe)
        return recipe


@cache
def _builtin(name: str) -> dict[str, Any]:
    return read_mapping(BUILTIN[name])


def _pick(values: Any, shape: Any) -> Any:
    """Returns the parts of `values` whose keys `shape` has too."""
    if isinstance(shape, dict) and isinstance(values, dict):
        named = {str(key): inner for key, inner in shape.items()}  # `values` is JSON, whose keys are strings
        return {key: _pick(values[key], inner) if key in values else inner for key, inner in named.items()}
    return values


def _with_language(section: dict[str, Any], default: str) -> dict[str, Any]:
    """Returns a source's settings with its language, and with that language's filters beneath its own."""
    name = section.get("language") or default
    filters = load_language(name).filters.model_dump(exclude_unset=True)
    return section | {"language": name, "filters": merge(filters, section.get("filters", {}))}


def _check_names(recipe: Recipe) -> None:
    """Refuses a recipe in which one setting names a source, a signal or a style that it does not have."""
    for name, corpus in recipe.extra.items():
        if name in RESERVED_NAMES or not corpus.paths:
            raise ElmodError(
                f"extra.{name} needs `paths`, and a name other than {', '.join(RESERVED_NAMES)}."
            )
    for name, corpus in recipe.corpora.items():
        if corpus.min_score is not None and name not in recipe.scored_corpora:
            raise ElmodError(
                f"{name} has a min_score, but only extra corpora in the crawls' language are scored."
            )
    if (signal := recipe.quality.signal) and signal not in recipe.signals:
        raise ElmodError(f"In the recipe, quality.signal names {signal}; add that under `signals`.")
    sources = [*RESERVED_NAMES, *recipe.extra]
    mix = recipe.mix
    styles = load_language(recipe.language).prompts.styles
    weights = {
        "mix.weights": mix.weights,
        "mix.anneal_weights": mix.anneal_weights,
        "tokenizer.weights": recipe.tokenizer.weights,
    }
    # Each setting, the names that it has, and those that it may have.
    choices: list[tuple[str, Iterable[str], list[str]]] = [
        *((key, used, sources) for key, used in weights.items()),
        ("mix.optional", mix.optional, [name for name in sources if name != GERMAN]),
        (
            "translation.source",
            filter(None, [recipe.translation.source]),
            [name for name, corpus in recipe.corpora.items() if corpus.paths],
        ),
        ("rephrase.styles", recipe.rephrase.styles if styles else [], list(styles)),
    ]
    for key, used, valid in choices:
        for name in used:
            if name not in valid:
                raise ElmodError(f"In the recipe, {key} names {name}; did you mean {nearest(name, valid)}?")
    for key, shares in weights.items():
        if not any(shares.values()):
            raise ElmodError(f"In the recipe, {key} are all zero; give one source a weight.")


def check_word_lists(recipe: Recipe) -> None:
    """Refuses the name of a file in a list where it would be taken for a word. It is called before a run."""
    lists = [("lists.robots.agents", recipe.lists.robots.agents)]
    for filters in (recipe.filters, *(corpus.filters for corpus in recipe.corpora.values())):
        lists += [
            ("filters.document.stop_words", filters.document.stop_words),
            ("filters.document.dialect_words", filters.document.dialect_words),
            ("filters.profanity.harmless", filters.profanity.harmless),
        ]
    for setting, entries in lists:
        if name := next((entry for entry in entries if entry.lower().endswith(LIST_SUFFIXES)), None):
            raise ElmodError(f"{setting} takes no file such as {name}; list the entries in the recipe.")


def load_recipe(name: str, assignments: Iterable[str] = ()) -> Recipe:
    return Draft.read(name).with_settings(assignments).resolve()
