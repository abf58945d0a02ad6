"""The language models of a run."""

import dagster as dg
from pydantic import PrivateAttr

from elmod_assets.llm.client import LanguageModels


class LlmResource(dg.ConfigurableResource):
    """Judge, rephraser and translator, as the recipe names them. They share a run's token budget."""

    _models: LanguageModels = PrivateAttr(default_factory=LanguageModels)

    def models(self) -> LanguageModels:
        return self._models
