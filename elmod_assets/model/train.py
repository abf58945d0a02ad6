"""The training loop: `python -m elmod_assets.model.train PLAN`, alone or under torchrun."""

import math
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import torch
from torch import Tensor

from elmod_assets.model import checkpoints, parallel
from elmod_assets.model.loss import IGNORED
from elmod_assets.model.metrics import Metrics
from elmod_assets.model.network import Network, is_hidden
from elmod_assets.model.parallel import World
from elmod_assets.model.plan import FAILURE, WEIGHTS, Plan
from elmod_assets.model.stream import Stream

_BETAS = (0.9, 0.95)


def optimizer_for(network: Network, weight_decay: float) -> torch.optim.AdamW:
    """muP slows the hidden matrices down as the model widens. Their decay per step stays what it was."""
    named, widening = list(network.named_parameters()), network.shape.widening
    groups = [
        {
            "params": [p for n, p in named if is_hidden(n)],
            "scale": 1 / widening,
            "weight_decay": weight_decay * widening,
        },
        {"params": [p for n, p in named if not is_hidden(n)], "scale": 1.0, "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(groups, betas=_BETAS, fused=True)


def batch_of(plan: Plan, step: int, world: World) -> tuple[Tensor, Tensor]:
    positions = plan.steps.positions(step)[world.rank :: world.size]

    def read(stream: Stream) -> Tensor:
        return torch.from_numpy(stream.rows(positions, plan.shape.context + 1)).to(world.device)

    tokens = read(plan.stream)
    targets = (read(plan.targets) if plan.targets else tokens)[:, 1:]
    return tokens[:, :-1], targets.masked_fill(targets == plan.pad_id, IGNORED)


def take_step(
    network: Network,
    optimizer: torch.optim.Optimizer,
    batch: tuple[Tensor, Tensor],
    lr: float,
    plan: Plan,
    world: World,
) -> tuple[float, float]:
    """Returns the mean loss, and the gradient's norm before clipping."""
    counted = world.sum((batch[1] != IGNORED).sum()).clamp(min=1)
    micro_batches = list(zip(*(part.split(plan.micro_sequences) for part in batch), strict=True))
    total = torch.zeros((), device=world.device)
    for number, (tokens, targets) in enumerate(micro_batches, 1):
        if world.size > 1:  # replicas need to agree only once a step
            network.set_requires_all_reduce(number == len(micro_batches))  # type: ignore[operator]
        with world.autocast():
            loss = network(tokens, targets) / counted
        (loss * world.size).backward()  # FSDP averages over the ranks
        total += loss.detach()
    norm = parallel.whole(torch.nn.utils.clip_grad_norm_(network.parameters(), plan.clip_norm, foreach=True))
    for group in optimizer.param_groups:
        group["lr"] = lr * group["scale"]
    optimizer.step()
    optimizer.zero_grad()
    return world.sum(total).item(), norm.item()


def train(plan: Plan, world: World) -> None:
    if plan.steps.sequences % world.size:
        raise ValueError(
            f"batch_sequences is {plan.steps.sequences}; make it a multiple of the {world.size} ranks."
        )
    folder, tokens_per_step = Path(plan.folder), plan.steps.sequences * plan.shape.context
    start = next(reversed(checkpoints.finished(folder)), plan.start_from)
    network = parallel.build(plan, world, initialize=not start)
    optimizer = optimizer_for(network, plan.weight_decay)
    done = checkpoints.load(Path(start), network, optimizer) if start else 0
    last = plan.steps_before + plan.steps.count
    with ExitStack() as stack:
        metrics = stack.enter_context(Metrics(plan, done)) if world.rank == 0 else None
        for step in range(done + 1, last + 1):
            started, own_step = time.perf_counter(), step - plan.steps_before
            tokens = plan.tokens_before + own_step * tokens_per_step
            lr = plan.schedule(tokens - tokens_per_step // 2)
            loss, norm = take_step(network, optimizer, batch_of(plan, own_step - 1, world), lr, plan, world)
            if not math.isfinite(loss + norm):
                fix = f"look at its documents with `elmod trace --step {step}`, or lower training.max_lr"
                fix = "lower instruct.max_lr" if plan.targets else fix
                raise ValueError(f"The loss or its gradient is not finite at step {step}; {fix}.")
            speed = tokens_per_step / (time.perf_counter() - started)
            utilization = (
                world.on_gpu * speed * plan.shape.flops_per_token / (world.size * plan.peak_tflops * 1e12)
            )
            if metrics:
                row = {"step": step, "last_step": last, "tokens": tokens, "loss": loss, "lr": lr}
                metrics.add(
                    row | {"gradient_norm": norm, "tokens_per_second": speed, "utilization": utilization}
                )
            if step % plan.checkpoint_steps == 0 or step == last:
                progress = {"steps": step, "tokens": tokens}
                checkpoints.save(folder, progress, network, optimizer, world, plan.keep_checkpoints)
    checkpoints.save_weights(folder / WEIGHTS, network, world)


def main(plan_file: str) -> None:
    plan, world = Plan.read(Path(plan_file)), World.join()
    try:
        train(plan, world)
    except ValueError as error:
        Path(plan.folder, FAILURE).write_text(str(error), encoding="utf-8")
        raise
    world.leave()


if __name__ == "__main__":
    main(sys.argv[1])
