"""Putting a network on its devices. The network itself knows nothing of them."""

import ctypes
import os
import platform
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import torch
from torch import Tensor, distributed

from elmod_assets.model.network import Network
from elmod_assets.model.plan import Plan
from elmod_assets.model.weights import Weights

# Options of glibc's mallopt.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3


def _keep_freed_memory() -> None:
    """Keeps glibc from handing freed tensors back. Faulting their pages in again costs a tenth of a step."""
    if platform.libc_ver()[0] == "glibc":
        for option in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(option, 2**31 - 1)


@dataclass(frozen=True)
class World:
    """This process's place among the ranks that train together."""

    rank: int
    size: int
    device: torch.device
    sharded: bool  # whether the ranks form a group, even if there is only one

    @classmethod
    def join(cls, device: torch.device, rendezvous: str | None = None) -> Self:
        """Meets the ranks that the environment describes. Without a rendezvous it works alone."""
        if device.type == "cpu":
            _keep_freed_memory()
        if not rendezvous:
            return cls(0, 1, device, sharded=False)
        rank = int(os.environ["RANK"])
        size = int(os.environ["WORLD_SIZE"])
        backend = "nccl" if device.type == "cuda" else "gloo"
        distributed.init_process_group(backend, rendezvous, rank=rank, world_size=size)
        return cls(rank, size, device, sharded=True)

    def describe(self) -> str:
        name = torch.cuda.get_device_name(self.device) if self.on_gpu else "the CPU"
        return f"{name} with {self.size} ranks" if self.size > 1 else name

    def shards(self, plan: Plan) -> int:
        """Returns how many ranks share one copy of the model."""
        if not self.sharded:
            return 1
        return plan.shard_over or int(os.environ["LOCAL_WORLD_SIZE"])

    @property
    def on_gpu(self) -> bool:
        return self.device.type == "cuda"

    def sum(self, value: Tensor) -> Tensor:
        """Returns the sum of the value over all ranks."""
        if self.sharded:
            distributed.all_reduce(value)
        return value

    def any(self, holds_here: bool) -> bool:
        """Returns whether a condition holds on any rank."""
        return bool(self.sum(torch.tensor(int(holds_here), device=self.device)))

    def barrier(self) -> None:
        self.any(True)

    def autocast(self) -> torch.autocast:
        """Returns a context that computes in bf16 on a lone GPU. FSDP casts by itself; a CPU is slower."""
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.on_gpu and not self.sharded)

    def leave(self) -> None:
        if self.sharded:
            distributed.destroy_process_group()


def _shard(network: Network, shards: int, world: World) -> None:
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

    mesh = init_device_mesh(
        world.device.type, (world.size // shards, shards), mesh_dim_names=("replicate", "shard")
    )
    precision = MixedPrecisionPolicy(
        param_dtype=torch.bfloat16 if world.on_gpu else None,
        reduce_dtype=torch.float32,
        cast_forward_inputs=False,
    )
    for module in (*network.layers, network):
        fully_shard(module, mesh=mesh, mp_policy=precision)


def gathered(tensor: Tensor) -> Tensor:
    """Returns all of a tensor that may be sharded over the ranks."""
    return tensor.full_tensor() if hasattr(tensor, "full_tensor") else tensor


@torch.no_grad()
def _initialize(network: Network, plan: Plan, world: World) -> None:
    """Fills the parameters with the plan's first weights, or else with their random first values."""
    given = Weights(Path(plan.first_weights)) if plan.first_weights else None
    for name, parameter in network.named_parameters():
        value = given[name] if given is not None else network.initial(name, parameter.shape, plan.seed)
        value = value.to(world.device)
        if world.sharded:
            from torch.distributed.tensor import DTensor, distribute_tensor

            assert isinstance(parameter, DTensor)
            value = distribute_tensor(value, parameter.device_mesh, parameter.placements, src_data_rank=None)
        parameter.copy_(value)


def build(plan: Plan, world: World, initialize: bool) -> Network:
    """Returns the network on its devices. Without `initialize`, its values are left for a checkpoint to fill.

    It begins on the meta device, so that no rank ever holds more than its share and one matrix.
    """
    with torch.device("meta"):
        network = Network(plan.shape, plan.checkpoint_activations, plan.separator_id)
    if plan.fp8:
        from torchao.float8 import convert_to_float8_training

        convert_to_float8_training(network.layers)
    if plan.compiles_on(world.device.type):
        for layer in network.layers:
            layer.compile()
        network.compile_loss = True
    if world.sharded:
        _shard(network, world.shards(plan), world)
    network.to_empty(device=world.device)
    if initialize:
        _initialize(network, plan, world)
    return network
