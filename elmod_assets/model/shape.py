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
        """How many times wider the model is than the one that muP's settings are tuned on."""
        return self.width / self.base_width if self.base_width else 1.0

    @property
    def attention_scale(self) -> float:
        """The factor for attention's logits. muP divides by the head's size, and not by its root."""
        return _BASE_HEAD_SIZE**0.5 / self.head_size if self.base_width else self.head_size**-0.5

    @property
    def parameters(self) -> int:
        attention = 2 * self.width * (self.width + self.kv_heads * self.head_size)
        mlp = 2 * self.width * self.mlp_width
        norms = (2 * self.layers + 1) * self.width
        embeddings = 2 * self.vocab_size * self.width  # with the output layer
        return self.layers * (attention + mlp) + norms + embeddings

    @property
    def flops_per_token(self) -> int:
        """The operations of the forward and the backward pass. Looking up an embedding takes none."""
        matrices = 6 * (self.parameters - self.vocab_size * self.width)
        attention = 12 * self.layers * self.width * self.context
        return matrices + attention
