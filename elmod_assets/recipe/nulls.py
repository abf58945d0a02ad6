"""`null` in place of a source leaves it out."""

from typing import Any

from elmod_assets.recipe.fields import merge
from elmod_assets.recipe.settings import CODE, ENGLISH, Recipe

_WEIGHTS = (("mix", "weights"), ("mix", "anneal_weights"), ("tokenizer", "weights"))


def _instruct_spelled_out(given: Any, present: dict[str, Any]) -> Any:
    if given is None:
        given = {"sources": dict.fromkeys(present.get("sources", {}))}
    if not isinstance(given, dict) or not isinstance(given.get("sources"), dict):
        return given  # validation says what is wrong
    sources: dict[str, Any] = {
        name: {"paths": []} if source is None else source for name, source in given["sources"].items()
    }
    return given | {"sources": sources}


def spelled_out(changes: dict[str, Any], present: dict[str, Any]) -> dict[str, Any]:
    """Returns the changes to a recipe, with no files and no weight for each source that is null."""
    left_out = [name for name in (ENGLISH, CODE) if name in changes and changes[name] is None]
    changes = changes | {name: {"paths": []} for name in left_out}
    if "instruct" in changes:
        changes["instruct"] = _instruct_spelled_out(changes["instruct"], present.get("instruct", {}))
    if not left_out:
        return changes
    whole = merge(merge(Recipe().model_dump(include={"mix", "tokenizer"}), present), changes)
    for section, key in _WEIGHTS:
        if isinstance(whole[section], dict) and isinstance(weights := whole[section][key], dict):
            kept = {name: weight for name, weight in weights.items() if name not in left_out}
            changes = merge(changes, {section: {key: kept}})
    return changes
