"""The training loop: `python -m elmod_assets.model.train PLAN`, on one machine or under torchrun."""

import math
import os
import signal
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from threading import Event
from typing import Any

import torch

from elmod_assets.collector import collect_less_often
from elmod_assets.model import checkpoints, readiness
from elmod_assets.model.batches import Batch, batches_from
from elmod_assets.model.learner import Learner
from elmod_assets.model.metrics import Metrics
from elmod_assets.model.parallel import World
from elmod_assets.model.plan import FAILURE, STOP, Plan, Progress, TrainingError, checkpoints_in


def measured_step(learner: Learner, batch: Batch, step: int, started: float) -> dict[str, Any]:
    """Takes the step, and returns its row of the metrics."""
    plan = learner.plan
    world = learner.world
    tokens = plan.tokens_before + (step - plan.steps_before) * plan.tokens_per_step
    lr = plan.schedule(tokens - plan.tokens_per_step // 2)
    loss, norm = learner.take_step(batch, lr)
    if not math.isfinite(loss + norm):
        if plan.targets:
            fix = "lower instruct.max_lr"
        else:
            fix = f"look at its documents with `elmod trace --step {step}`, or lower training.max_lr"
        raise TrainingError(f"The loss or its gradient is not finite at step {step}; {fix}.")
    speed = plan.tokens_per_step / (time.perf_counter() - started)
    peak = world.size * plan.peak_tflops * 1e12
    return {
        "step": step,
        "last_step": plan.last_step,
        "tokens": tokens,
        "loss": loss,
        "lr": lr,
        "gradient_norm": norm,
        "tokens_per_second": speed,
        "utilization": speed * plan.shape.flops_per_token / peak if world.on_gpu else 0.0,
    }


def train(plan: Plan, world: World, stop: Event) -> None:
    """Trains on from the folder's last checkpoint. Once `stop` is set on any rank, all save and return."""
    found = checkpoints_in(Path(plan.folder))
    start = found[-1] if found else plan.start_from
    done = Progress.read(Path(start)).steps if start else 0
    if done == plan.last_step:
        return
    readiness.check(plan, world.device, world.size, world.shards(plan))
    if world.rank == 0:
        print(f"Training on {world.describe()}, from step {done:,}", flush=True)
    learner = Learner(plan, world, initialize=not start)
    if start:
        checkpoints.load(Path(start), learner)
    with ExitStack() as stack:
        metrics = stack.enter_context(Metrics(plan, done)) if world.rank == 0 else None
        saver = stack.enter_context(checkpoints.Saver(learner))
        started = time.perf_counter()
        for step, batch in enumerate(batches_from(done - plan.steps_before, plan, world), done + 1):
            row = measured_step(learner, batch, step, started)
            is_kept = step == plan.last_step or plan.is_milestone(step)
            if plan.held_out and (is_kept or step % plan.held_out_steps == 0):
                row["held_out"] = learner.held_out_losses()
            if metrics:
                metrics.add(row)
            is_asked_by_file = world.rank == 0 and Path(plan.folder, STOP).exists()
            stopping = world.any(stop.is_set() or is_asked_by_file)
            if is_kept or stopping or step % plan.checkpoint_steps == 0:
                saver.save(Progress(step, row["tokens"], plan.optimizer), with_weights=is_kept)
            if stopping:
                return
            started = time.perf_counter()


def _run(plan: Plan, rendezvous: str | None) -> None:
    collect_less_often()
    stop = Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    try:
        world = World.join(readiness.choose_device(plan), rendezvous)
        try:
            train(plan, world, stop)
        except torch.OutOfMemoryError:
            raise readiness.too_large(plan, "the GPU ran out of memory") from None
    except TrainingError as error:
        Path(plan.folder, FAILURE).write_text(str(error), encoding="utf-8")
        raise
    world.leave()


def _run_local_rank(rank: int, plan: Plan, ranks: int, rendezvous: str) -> None:
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(ranks))
    _run(plan, rendezvous)


def _run_local_ranks(plan: Plan, ranks: int) -> None:
    """Starts ranks that meet through a file and talk over loopback. torchrun would listen everywhere."""
    loopback = "lo" if sys.platform == "linux" else "lo0"
    os.environ.update(GLOO_SOCKET_IFNAME=loopback, NCCL_SOCKET_IFNAME=loopback, LOCAL_WORLD_SIZE=str(ranks))
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, torch.get_num_threads() // ranks)))
    with tempfile.TemporaryDirectory() as folder:
        arguments = (plan, ranks, Path(folder, "rendezvous").as_uri())
        started = torch.multiprocessing.spawn(_run_local_rank, arguments, ranks, join=False)
        signal.signal(signal.SIGTERM, lambda *_: started.processes[0].terminate())
        while not started.join(grace_period=1):
            pass


def main(plan_file: str) -> None:
    plan = Plan.read(Path(plan_file))
    if "TORCHELASTIC_RUN_ID" in os.environ:
        _run(plan, "env://")
        return
    ranks = plan.processes or (1 if plan.device == "cpu" else torch.cuda.device_count())
    if ranks > 1:
        _run_local_ranks(plan, ranks)
    else:
        _run(plan, None)


if __name__ == "__main__":
    main(sys.argv[1])
