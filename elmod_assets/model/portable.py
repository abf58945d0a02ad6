"""A trained network's weights as those of a plain Starcoder2, with muP's multipliers folded in."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor

from elmod_assets.model.shape import NORM_EPSILON, ROPE_THETA, Shape


def starcoder2_config(shape: Shape, start_id: int, end_id: int) -> dict[str, Any]:
    return {
        "architectures": ["Starcoder2ForCausalLM"],
        "model_type": "starcoder2",
        "vocab_size": shape.vocab_size,
        "hidden_size": shape.width,
        "intermediate_size": shape.mlp_width,
        "num_hidden_layers": shape.layers,
        "num_attention_heads": shape.heads,
        "num_key_value_heads": shape.kv_heads,
        "max_position_embeddings": shape.context,
        "hidden_act": "gelu_pytorch_tanh",
        "norm_epsilon": NORM_EPSILON,
        "rope_theta": ROPE_THETA,
        "use_bias": True,
        "tie_word_embeddings": False,
        "bos_token_id": start_id,
        "eos_token_id": end_id,
    }


def starcoder2_weights(weights: Mapping[str, Tensor], shape: Shape) -> Iterator[tuple[str, Tensor]]:
    """Yields the weights under Starcoder2's names. The runtimes insist on biases, so it adds zeros."""
    for name, weight in weights.items():
        if name == "lm_head.weight":
            yield name, weight / shape.widening
            continue
        if name.endswith("q_proj.weight"):  # Starcoder2 divides attention by the root of the head's size
            weight = weight * (shape.attention_scale * shape.head_size**0.5)
        yield f"model.{name}", weight
        if name != "embed_tokens.weight":
            yield f"model.{name.removesuffix('weight')}bias", torch.zeros(len(weight), dtype=weight.dtype)
