"""A decoder's sizes, and what follows from them."""

from dataclasses import dataclass

ROPE_THETA = 10_000.0
NORM_EPSILON = 1e-5
_BASE_HEAD_SIZE = 64


@dataclass(frozen=True)
class Shape:
    vocab_size: int
    layers: int
    width: int
    heads: int
    kv_heads: int
    mlp_width: int
    context: int
    base_width: int | None  # None turns muP off

    @property
    def head_size(self) -> int:
        return self.width // self.heads

    @property
    def widening(self) -> float:
        return self.width / self.base_width if self.base_width else 1.0

    @property
    def attention_scale(self) -> float:
        """muP divides by the head's size, and not by its root."""
        return _BASE_HEAD_SIZE**0.5 / self.head_size if self.base_width else self.head_size**-0.5

    @property
    def parameters(self) -> int:
        block = 2 * self.width * (self.width + self.kv_heads * self.head_size + self.mlp_width + 1)
        return self.layers * block + (2 * self.vocab_size + 1) * self.width

    @property
    def flops_per_token(self) -> int:
        """Forward and backward. Looking up an embedding is no multiplication."""
        return (
            6 * (self.parameters - self.vocab_size * self.width)
            + 12 * self.layers * self.width * self.context
        )
