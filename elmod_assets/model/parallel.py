"""Putting a network on its devices. The network itself knows nothing of them."""

import ctypes
import os
import platform
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import torch
from torch import Tensor, distributed

from elmod_assets.model.network import Network
from elmod_assets.model.plan import Plan
from elmod_assets.model.weights import Weights

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def _keep_freed_memory() -> None:
    """glibc hands each large tensor back to the system, and faulting it in again costs a tenth of a step."""
    if platform.libc_ver()[0] == "glibc":
        for option in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(option, 2**31 - 1)


@dataclass(frozen=True)
class World:
    rank: int
    size: int
    device: torch.device

    @classmethod
    def join(cls) -> Self:
        """As torchrun describes it, or alone."""
        size, device = int(os.environ.get("WORLD_SIZE", 1)), torch.device("cpu")
        if torch.cuda.is_available():
            torch.cuda.set_device(device := torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0))))
        else:
            _keep_freed_memory()
        if size > 1:
            if os.environ["MASTER_ADDR"] == "127.0.0.1" and sys.platform == "linux":
                os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
            distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
        return cls(int(os.environ.get("RANK", 0)), size, device)

    @property
    def on_gpu(self) -> bool:
        return self.device.type == "cuda"

    def sum(self, value: Tensor) -> Tensor:
        if self.size > 1:
            distributed.all_reduce(value)
        return value

    def barrier(self) -> None:
        if self.size > 1:
            distributed.barrier()

    def autocast(self) -> torch.autocast:
        """FSDP casts by itself, and on a CPU bf16 is slower."""
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.on_gpu and self.size == 1)

    def leave(self) -> None:
        if self.size > 1:
            distributed.destroy_process_group()


def _shard(network: Network, plan: Plan, world: World) -> None:
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

    shards = plan.shard_over or int(os.environ.get("LOCAL_WORLD_SIZE", world.size))
    if world.size % shards:
        raise ValueError(f"training.shard_over is {shards}, which does not divide the {world.size} ranks.")
    mesh = init_device_mesh(
        world.device.type, (world.size // shards, shards), mesh_dim_names=("replicate", "shard")
    )
    precision = MixedPrecisionPolicy(
        torch.bfloat16 if world.on_gpu else None, torch.float32, cast_forward_inputs=False
    )
    for module in (*network.layers, network):
        fully_shard(module, mesh=mesh, mp_policy=precision)


def whole(tensor: Tensor) -> Tensor:
    return tensor.full_tensor() if hasattr(tensor, "full_tensor") else tensor


def build(plan: Plan, world: World, initialize: bool) -> Network:
    """Begins on the meta device, so that no rank ever holds more than its share and one matrix."""
    with torch.device("meta"):
        network = Network(plan.shape, plan.checkpoint_activations)
    if world.on_gpu if plan.compile is None else plan.compile:
        for layer in network.layers:
            layer.compile()
        network.compile_loss = True
    if world.size > 1:
        _shard(network, plan, world)
    network.to_empty(device=world.device)
    given = Weights(Path(plan.first_weights)) if plan.first_weights else None
    with torch.no_grad():
        for name, parameter in network.named_parameters() if initialize else ():
            value = given[name] if given is not None else network.initial(name, parameter.shape, plan.seed)
            value = value.to(world.device)
            if world.size > 1:
                from torch.distributed.tensor import DTensor, distribute_tensor

                assert isinstance(parameter, DTensor)
                value = distribute_tensor(
                    value, parameter.device_mesh, parameter.placements, src_data_rank=None
                )
            parameter.copy_(value)
    return network
