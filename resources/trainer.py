"""Training processes, whose progress reaches Dagster through Pipes."""

import warnings
from collections.abc import Callable
from pathlib import Path

import dagster as dg

from elmod_assets.store.job import Trainer
from elmod_assets.training.launch import run

warnings.filterwarnings("ignore", "Function `PipesMessageReader", dg.PreviewWarning)


class TrainerResource(dg.ConfigurableResource):
    """Starts the trainer, and relays its loss and speed while it runs."""

    def trainer(
        self, context: dg.AssetExecutionContext | dg.OpExecutionContext, echo: Callable[[str], None]
    ) -> Trainer:
        def train(command: list[str], log: Path) -> int:
            # A file in the store, which the nodes of a cluster can reach too.
            reader = dg.PipesFileMessageReader(str(log.with_name("pipes.jsonl")))
            with dg.open_pipes_session(context, dg.PipesEnvContextInjector(), reader) as session:
                return run(command, log, session.get_bootstrap_env_vars(), echo)

        return train
