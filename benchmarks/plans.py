"""Running the trainer on an array of tokens, with no home and no checkpoint."""

import os
import time
from pathlib import Path

import numpy as np

from elmod_assets.model.batches import batches_from
from elmod_assets.model.learner import Learner
from elmod_assets.model.parallel import World
from elmod_assets.model.plan import Plan
from elmod_assets.model.readiness import choose_device
from elmod_assets.model.stream import DOCUMENT_ENTRY, Stream
from elmod_assets.model.train import measured_step

PAD_ID = 1


def stream_of(tokens: np.ndarray, folder: Path) -> Stream:
    tokens.astype("<u2").tofile(folder / "tokens.bin")
    np.save(folder / "order.npy", np.array([(0, 0, 0, len(tokens))], DOCUMENT_ENTRY))
    (folder / "files.json").write_text('["tokens.bin"]')
    return Stream(str(folder / "order.npy"), str(folder / "files.json"), str(folder))


def run(plan: Plan) -> tuple[list[dict], dict[str, float]]:
    """Each step's metrics, and the held-out losses at the end."""
    world = World.join(choose_device(plan), "env://" if "TORCHELASTIC_RUN_ID" in os.environ else None)
    learner, rows, started = Learner(plan, world, initialize=True), [], time.perf_counter()
    for step, batch in enumerate(batches_from(0, plan, world), 1):
        rows.append(measured_step(learner, batch, step, started))
        started = time.perf_counter()
    losses = learner.held_out_losses()
    world.leave()
    return rows, losses
