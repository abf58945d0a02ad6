"""The language models of a run."""

import dagster as dg
from pydantic import PrivateAttr

from elmod_assets.store.job import Spending


class LlmResource(dg.ConfigurableResource):
    """Judge, rephraser and translator, as the recipe names them. They share a run's token budget."""

    _spending: Spending = PrivateAttr(default_factory=Spending)

    def spending(self) -> Spending:
        return self._spending
