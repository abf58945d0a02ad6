"""The decoder. Its parameters are named as in Transformers' Starcoder2, which has the same shape."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from elmod_assets.model.loss import summed_loss
from elmod_assets.model.shape import NORM_EPSILON, ROPE_THETA, Shape

_INIT_STD = 0.02
# Takes queries, keys and values, each as (batch, position, head, head_size). An export brings its own.
Attend = Callable[[Tensor, Tensor, Tensor], Tensor]


def rotations(shape: Shape, length: int, device: torch.device | None = None) -> tuple[Tensor, Tensor]:
    """Returns the cosines and sines of the rotary embedding, each as (position, 1, head_size / 2)."""
    rates = ROPE_THETA ** (-torch.arange(0, shape.head_size, 2, device=device) / shape.head_size)
    angles = torch.outer(torch.arange(length, device=device), rates)[:, None]
    return angles.cos(), angles.sin()


def _rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = x.chunk(2, dim=-1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], dim=-1).to(x.dtype)


def _visible(tokens: Tensor, separator_id: int) -> Tensor:
    """Returns a mask (batch, 1, query, key): a query sees the keys from the last separator up to it."""
    conversation = (tokens == separator_id).cumsum(1)
    return (conversation[:, None, :, None] == conversation[:, None, None, :]).tril()


def _norm(shape: Shape) -> nn.LayerNorm:
    return nn.LayerNorm(shape.width, NORM_EPSILON, bias=False)


class Attention(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.q_proj = nn.Linear(shape.width, shape.width, bias=False)
        self.k_proj = nn.Linear(shape.width, shape.kv_heads * shape.head_size, bias=False)
        self.v_proj = nn.Linear(shape.width, shape.kv_heads * shape.head_size, bias=False)
        self.o_proj = nn.Linear(shape.width, shape.width, bias=False)

    def forward(
        self, x: Tensor, cos: Tensor, sin: Tensor, attend: Attend | None, visible: Tensor | None
    ) -> Tensor:
        heads = (-1, self.shape.head_size)
        q = _rotate(self.q_proj(x).unflatten(-1, heads), cos, sin)
        k = _rotate(self.k_proj(x).unflatten(-1, heads), cos, sin)
        v = self.v_proj(x).unflatten(-1, heads)
        attended = attend(q, k, v) if attend else self._causal(q, k, v, visible)
        return self.o_proj(attended.flatten(2))

    def _causal(self, q: Tensor, k: Tensor, v: Tensor, visible: Tensor | None) -> Tensor:
        q, k, v = (part.transpose(1, 2) for part in (q, k, v))
        return functional.scaled_dot_product_attention(
            q, k, v, visible, is_causal=visible is None, scale=self.shape.attention_scale, enable_gqa=True
        ).transpose(1, 2)


class Mlp(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.c_fc = nn.Linear(shape.width, shape.mlp_width, bias=False)
        self.c_proj = nn.Linear(shape.mlp_width, shape.width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.c_proj(functional.gelu(self.c_fc(x), approximate="tanh"))


class Block(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.input_layernorm = _norm(shape)
        self.self_attn = Attention(shape)
        self.post_attention_layernorm = _norm(shape)
        self.mlp = Mlp(shape)

    def forward(
        self, x: Tensor, cos: Tensor, sin: Tensor, attend: Attend | None = None, visible: Tensor | None = None
    ) -> Tensor:
        x = x + self.self_attn(self.input_layernorm(x), cos, sin, attend, visible)
        return x + self.mlp(self.post_attention_layernorm(x))


@dataclass(eq=False)
class Network(nn.Module):
    shape: Shape
    checkpoint_activations: bool = False
    separator_id: int | None = None  # keeps the conversations that share a sequence apart

    def __post_init__(self) -> None:
        super().__init__()
        shape = self.shape
        self.embed_tokens = nn.Embedding(shape.vocab_size, shape.width)
        self.layers = nn.ModuleList(Block(shape) for _ in range(shape.layers))
        self.norm = _norm(shape)
        self.lm_head = nn.Linear(shape.width, shape.vocab_size, bias=False)
        self.compile_loss = False

    def hidden(self, tokens: Tensor) -> Tensor:
        """Returns the input of the output layer, with muP's multiplier applied."""
        x = self.embed_tokens(tokens)
        cos, sin = rotations(self.shape, tokens.shape[1], tokens.device)
        visible = None if self.separator_id is None else _visible(tokens, self.separator_id)
        recompute = self.checkpoint_activations and torch.is_grad_enabled()
        for layer in self.layers:
            inputs = (x, cos, sin, None, visible)
            x = checkpoint(layer, *inputs, use_reentrant=False) if recompute else layer(*inputs)
        return self.norm(x) / self.shape.widening

    def forward(self, tokens: Tensor, targets: Tensor | None = None) -> Tensor:
        """Returns the logits. With targets it returns the summed loss, and never holds all logits at once."""
        hidden = self.hidden(tokens)
        if targets is None:
            return self.lm_head(hidden)
        return summed_loss(hidden, self.lm_head.weight, targets, self.compile_loss)

    def initial(self, name: str, size: torch.Size, seed: int) -> Tensor:
        """Returns a parameter's first value. It follows from the name and the seed, so all ranks agree."""
        if len(size) == 1:
            return torch.ones(size)
        std = _INIT_STD / self.shape.widening**0.5 if is_hidden(name) else _INIT_STD
        if name.endswith(("o_proj.weight", "c_proj.weight")):
            std /= (2 * self.shape.layers) ** 0.5
        generator = torch.Generator().manual_seed(zlib.crc32(name.encode(), seed))
        return std * torch.randn(size, generator=generator)


def is_hidden(name: str) -> bool:
    """Returns whether both sides of a matrix grow with the width. muP scales its first values and rate."""
    return name.endswith(("_proj.weight", "c_fc.weight"))
