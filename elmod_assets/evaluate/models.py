"""Models as Transformers objects, so that ours and any baseline are measured by the same code."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast, Starcoder2Config

from elmod_assets.llm.hub import pretrained, pretrained_tokenizer
from elmod_assets.model.network import Network
from elmod_assets.model.portable import starcoder2_config, starcoder2_weights
from elmod_assets.model.shape import Shape
from elmod_assets.tokens import bpe
from elmod_assets.tokens.chat import TEMPLATE

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
DTYPE = torch.bfloat16 if DEVICE == "cuda" else torch.float32


@dataclass(frozen=True)
class Subject:
    """A model to measure, with its tokenizer."""

    model: Any
    tokenizer: Any


def tokenizer_of(path: Path, context: int, chat: bool) -> Any:
    """Returns our tokenizer as Transformers has one, with the chat template if `chat`."""
    from tokenizers.processors import TemplateProcessing

    tokenizer = PreTrainedTokenizerFast(
        tokenizer_file=str(path),
        bos_token=bpe.START,
        eos_token=bpe.TURN_END if chat else bpe.START,
        pad_token=bpe.PAD,
        chat_template=TEMPLATE if chat else None,
        model_max_length=context,
        model_input_names=["input_ids", "attention_mask"],
    )
    # Every text begins with the start token, as every document did in training.
    start = (bpe.START, tokenizer.bos_token_id)
    tokenizer.backend_tokenizer.post_processor = TemplateProcessing(f"{bpe.START} $A", special_tokens=[start])
    return tokenizer


def ours(
    weights: Mapping[str, torch.Tensor], shape: Shape, tokenizer_file: Path, chat: bool = False
) -> Subject:
    """Returns a network's weights as a Starcoder2 model."""
    tokenizer = tokenizer_of(tokenizer_file, shape.context, chat)
    config = Starcoder2Config(**starcoder2_config(shape, tokenizer.bos_token_id, tokenizer.eos_token_id))
    model = AutoModelForCausalLM.from_config(config, dtype=DTYPE)
    model.load_state_dict(dict(starcoder2_weights(weights, shape)))
    return Subject(model.to(DEVICE).eval(), tokenizer)


def untrained(shape: Shape, seed: int, tokenizer_file: Path) -> Subject:
    """Returns the model with the weights that training starts from."""
    with torch.device("meta"):
        network = Network(shape)
    weights = {
        name: network.initial(name, parameter.shape, seed) for name, parameter in network.named_parameters()
    }
    return ours(weights, shape, tokenizer_file)


def baseline(name: str) -> Subject:
    """Loads a model from a folder or from the hub."""
    model = pretrained(AutoModelForCausalLM.from_pretrained, name, "evaluation.baselines", dtype=DTYPE)
    return Subject(model.to(DEVICE).eval(), pretrained_tokenizer(name, "evaluation.baselines"))
