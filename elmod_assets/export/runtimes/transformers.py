"""A folder that Transformers loads as its own Starcoder2, in bfloat16."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from safetensors.torch import save_file

from elmod_assets.evaluate.models import baseline
from elmod_assets.export.runtimes.source import Loaded, Source, rate
from elmod_assets.model.portable import starcoder2_config, starcoder2_weights
from elmod_assets.model.weights import Weights
from elmod_assets.store.files import write_json


def write(source: Source, folder: Path) -> None:
    tokenizer = source.tokenizer
    tokenizer.save_pretrained(folder)
    # Not through Transformers' own class, which would move rope_theta to where MLX does not look for it.
    config = starcoder2_config(source.shape, tokenizer.bos_token_id, tokenizer.eos_token_id)
    write_json(folder / "config.json", config | {"dtype": "bfloat16"})
    ids = {"bos_token_id": tokenizer.bos_token_id, "pad_token_id": tokenizer.pad_token_id}
    transformers.GenerationConfig(eos_token_id=source.end_ids, **ids).save_pretrained(folder)
    weights = starcoder2_weights(Weights(source.weights), source.shape)
    save_file({name: w.bfloat16() for name, w in weights}, folder / "model.safetensors", {"format": "pt"})


def loaded(source: Source, folder: Path) -> Iterator[Loaded]:
    subject = baseline(str(folder))
    model = subject.model
    count = source.timed_tokens

    def tokens(text: str) -> Any:
        return subject.tokenizer(text, return_tensors="pt").to(model.device)

    @torch.inference_mode()
    def read(text: str) -> tuple[list[int], np.ndarray]:
        inputs = tokens(text)
        return inputs.input_ids[0].tolist(), model(**inputs).logits[0].float().cpu().numpy()

    def generate() -> int:
        model.generate(**tokens("A"), min_new_tokens=count, max_new_tokens=count)
        return count

    yield Loaded(folder / "model.safetensors", 16, read, lambda: rate(generate))
