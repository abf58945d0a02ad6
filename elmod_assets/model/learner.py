"""A network with its optimizers: one step of training, and the loss on held-out text."""

import torch
from torch import Tensor

from elmod_assets.model import parallel
from elmod_assets.model.batches import Batch, held_out_batch
from elmod_assets.model.loss import IGNORED
from elmod_assets.model.optimizers import optimizers_for, update
from elmod_assets.model.parallel import World
from elmod_assets.model.plan import Plan


class Learner:
    def __init__(self, plan: Plan, world: World, initialize: bool) -> None:
        self.plan = plan
        self.world = world
        self.network = parallel.build(plan, world, initialize)
        self.optimizers = optimizers_for(self.network, plan.optimizer, plan.weight_decay)

    def _target_count(self, batch: Batch) -> Tensor:
        """Returns how many targets are learnt in the step, over all ranks, and at least 1."""
        return self.world.sum((batch.targets != IGNORED).sum().to(self.world.device)).clamp(min=1)

    def _summed_loss(self, batch: Batch) -> Tensor:
        with self.world.autocast():
            return self.network(batch.tokens, batch.targets)

    def take_step(self, batch: Batch, lr: float) -> tuple[float, float]:
        """Updates the weights once. Returns the mean loss, and the gradient's norm before clipping."""
        network = self.network
        world = self.world
        target_count = self._target_count(batch)
        micro_batches = batch.split(self.plan.micro_sequences, world.device)
        total = torch.zeros((), device=world.device)
        for number, micro_batch in enumerate(micro_batches, 1):
            if world.sharded:  # replicas need to agree only once a step
                network.set_requires_all_reduce(number == len(micro_batches))  # type: ignore[operator]
            loss = self._summed_loss(micro_batch) / target_count
            (loss * world.size).backward()  # FSDP averages over the ranks
            total += loss.detach()
        norm = torch.nn.utils.clip_grad_norm_(network.parameters(), self.plan.clip_norm, foreach=True)
        update(self.optimizers, lr, world.on_gpu)
        return world.sum(total).item(), parallel.gathered(norm).item()

    @torch.no_grad()
    def held_out_losses(self) -> dict[str, float]:
        losses = {}
        for source in self.plan.held_out:
            batch = held_out_batch(self.plan, source, self.world)
            parts = batch.split(self.plan.micro_sequences, self.world.device)
            total = self.world.sum(torch.stack([self._summed_loss(part) for part in parts]).sum())
            losses[source] = (total / self._target_count(batch)).item()
        if self.world.sharded:  # a forward pass leaves the outermost parameters gathered
            self.network.reshard()  # type: ignore[operator]
        return losses
