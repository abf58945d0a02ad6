"""The last output of each stage that the home's own recipe built or reused.

It outlives a change of the recipe, so that readers have something to show and `gc` knows what to keep.
"""

from collections.abc import Iterable

from pydantic import BaseModel

from elmod_assets.recipe.settings import Recipe
from elmod_assets.store.files import fingerprint, read_json, write_json
from elmod_assets.store.home import Home
from elmod_assets.store.manifest import Manifest

_FILE = "builds.json"


class Head(BaseModel):
    fingerprint: str
    digest: str
    recipe: str  # a file in the home's folder `recipes`


class Builds(BaseModel):
    heads: dict[str, dict[str, Head]] = {}  # source -> stage -> head

    def head(self, stage: str, source: str) -> Head | None:
        return self.heads.get(source, {}).get(stage)

    def manifest(self, home: Home, stage: str, source: str) -> Manifest | None:
        head = self.head(stage, source)
        return Manifest.read(home.folder(stage, source), head.fingerprint, head.digest) if head else None


def read_builds(home: Home) -> Builds:
    return home.read(_FILE, Builds)


def recipe_of(home: Home, head: Head) -> Recipe:
    return Recipe.model_validate(read_json(home.path / "recipes" / f"{head.recipe}.json"))


def record_builds(home: Home, recipe: Recipe, manifests: Iterable[Manifest]) -> None:
    key = fingerprint(recipe)
    with home.lock("builds"):
        builds, changed = read_builds(home), False
        for manifest in manifests:
            heads = builds.heads.setdefault(manifest.source or "", {})
            head = heads.get(manifest.stage)
            if not head or (head.fingerprint, head.digest) != (manifest.fingerprint, manifest.digest):
                heads[manifest.stage] = Head(
                    fingerprint=manifest.fingerprint, digest=manifest.digest, recipe=key
                )
                changed = True
        if changed:
            if not (path := home.path / "recipes" / f"{key}.json").exists():
                write_json(path, recipe)
            home.write(_FILE, builds)


def drop_builds(home: Home, source: str) -> None:
    with home.lock("builds"):
        builds = read_builds(home)
        if builds.heads.pop(source, None):
            home.write(_FILE, builds)
