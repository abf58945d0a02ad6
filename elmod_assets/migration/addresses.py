"""Where format 1 stored each output for a recipe.

A setting that is added to one of these stages must be left out here, as the tests of the fixture show.
"""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from elmod_assets.crawl.extract import EXTRACTED
from elmod_assets.crawl.inputs import InputFile
from elmod_assets.crawl.lists import URL_BLOCKLIST
from elmod_assets.curate.decontaminate import DECONTAMINATED
from elmod_assets.curate.dedup.signatures import SIGNATURES
from elmod_assets.curate.dedup.stage import DEDUPLICATED
from elmod_assets.curate.exclusions import EXCLUSIONS
from elmod_assets.curate.filters import FILTERED
from elmod_assets.curate.masking.stage import ANONYMIZED, masker_of
from elmod_assets.curate.screening import SCREENING
from elmod_assets.errors import ElmodError
from elmod_assets.export.data_card import DATA_CARD
from elmod_assets.quality.scores import SCORES
from elmod_assets.recipe.fields import Names
from elmod_assets.recipe.load import Draft
from elmod_assets.recipe.settings import Recipe
from elmod_assets.recipe.yaml_file import read_mapping
from elmod_assets.store.files import fingerprint, read_json
from elmod_assets.store.home import Home
from elmod_assets.store.stage import NO_SOURCE, Catalog, Stage
from elmod_assets.synthetic.rephrase import REPHRASED_CORPUS

_ENTITIES = ["email", "phone", "iban", "credit_card", "ip"]
_ADDED_SETTINGS = {
    "model",
    "spare_structure",
    "max_clutter_share",
    "identifiers",
    "max_dialect_share",
    "dialect_words",
    "max_junk",
    "junk_model",
    "check_content",
    "min_source_share",
    "max_odd_share",
    "max_new_numbers",
    "max_new_names",
    "max_wrong_article_share",
    "task_talk",
    "text_words",
    "writer_words",
}
_NEEDS = {DEDUPLICATED: (FILTERED, SIGNATURES), EXCLUSIONS: (EXTRACTED, DECONTAMINATED, URL_BLOCKLIST)}
_MOST_RECIPES = 20


class _Language(BaseModel):
    furniture: Names = []
    boilerplate: Names = []
    notices: list[re.Pattern[str]] = []
    end_of_article: Names = []


def _without_additions(settings: Any) -> Any:
    """Returns the settings without those that format 1 did not have."""
    if isinstance(settings := to_jsonable_python(settings), dict):
        return {
            name: _without_additions(own) for name, own in settings.items() if name not in _ADDED_SETTINGS
        }
    return settings


class Format1Catalog(Catalog):
    """Finds outputs under the fingerprints that format 1 gave them."""

    def _language(self, source: str) -> dict[str, Any]:
        corpus = self.recipe.corpora.get(source)
        name = (corpus and corpus.language) or self.recipe.language
        if bundled := read_json(Path(__file__).with_name("languages_1.json")).get(name):
            return bundled
        masking = _without_additions(self.profile(source).language.masking)
        return _Language.model_validate(read_mapping(Path(name))).model_dump() | {"masking": masking}

    def _masking(self, source: str) -> object:
        _, is_code, entities = to_jsonable_python(masker_of(self, source).settings)
        return self._language(source)["masking"], is_code, [name for name in entities if name in _ENTITIES]

    def _settings(self, stage: Stage, source: str) -> object:
        if stage is EXTRACTED:
            profile = self.profile(source)
            words = {name: own for name, own in self._language(source).items() if name != "masking"}
            return _without_additions(profile.extract), profile.language.model_dump(
                include={"code", "markers"}
            ) | words
        if stage is EXCLUSIONS:
            return SCREENING.settings(self, source)[0], self.takedowns.blanked.get(source, {})
        if stage is ANONYMIZED:
            return self._masking(source)
        present = stage.settings(self, source)
        if stage is FILTERED:
            return _without_additions(present)
        if stage is SCORES:  # held-out scores were off unless the recipe asked for them
            return present and "out_of_fold" in self.recipe.quality.model_fields_set
        if stage is DEDUPLICATED:
            own_settings, _, earlier_digests = present
            return own_settings, earlier_digests
        if stage is DATA_CARD:
            return present[0]
        if isinstance(present, tuple):
            masking = masker_of(self).settings
            parts = [self._masking(NO_SOURCE) if part == masking else part for part in present]
            return list(map(_without_additions, parts)) if stage is REPHRASED_CORPUS else parts
        return present

    def fingerprint(self, stage: Stage, source: str) -> str:
        needs = _NEEDS.get(stage) or [need for need in stage.needs if need not in (SCREENING, EXCLUSIONS)]
        inputs = [self.need(upstream, source).digest for upstream in needs]
        return fingerprint(stage.name, 1, self._settings(stage, source), inputs)

    def text_stems(self, source: str, files: list[InputFile]) -> list[str]:
        """Returns the name of each input file's shard of text."""
        salt = fingerprint(EXTRACTED.name, 1, self._settings(EXTRACTED, source))
        return [fingerprint(salt, (source, file.name, file.stamp)) for file in files]


def recipes_of(home: Home) -> list[Recipe]:
    """Returns the recipes of the home's last runs, oldest first, and then its own."""
    texts: dict[bytes, Path] = {}
    for path in sorted(home.path.glob("runs/*.yaml"), key=lambda path: -path.stat().st_mtime_ns):
        texts.setdefault(path.read_bytes(), path)
    found = []
    for path in reversed(list(texts.values())[:_MOST_RECIPES]):
        with suppress(ElmodError, KeyError):
            settings = read_mapping(path)
            if settings["masking"]["entities"] == _ENTITIES:
                del settings["masking"]["entities"]
            found.append(Draft(home.draft().extends, settings).resolve())
    return [*(recipe for recipe in found if recipe != home.recipe()), home.recipe()]
