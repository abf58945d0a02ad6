"""Reading a checkpoint's weights."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torch import Tensor

from elmod_assets.model.network import Network
from elmod_assets.model.shape import Shape


@dataclass(frozen=True, eq=False)
class Weights(Mapping[str, Tensor]):
    """A file's tensors by name. Each is read when asked for, so going through all takes the memory of one."""

    path: Path

    def __getitem__(self, name: str) -> Tensor:
        with safe_open(self.path, "pt") as file:
            return file.get_tensor(name)

    def __iter__(self) -> Iterator[str]:
        with safe_open(self.path, "pt") as file:
            return iter(file.keys())

    def __len__(self) -> int:
        return len(list(iter(self)))


def load_network(path: Path, shape: Shape, device: str | None = None) -> Network:
    """Returns the network for inference, by default on a GPU if there is one."""
    with torch.device("meta"):
        network = Network(shape)
    device = device or ("cuda" if torch.cuda.is_available() else "cpu")
    network.load_state_dict(load_file(path, device), assign=True)
    return network.requires_grad_(False).eval()
