"""Bits per byte: how well a model predicts held-out text, whatever its tokenizer."""

import math

import numpy as np
import torch
from torch.nn import functional

from elmod_assets.evaluate.models import Subject

_LOGITS_AT_ONCE = 1 << 26


@torch.inference_mode()
def bits_per_byte(subject: Subject, texts: list[str], context: int) -> tuple[float, float | None]:
    """With its standard error over documents. Each is read by itself, in windows that do not overlap."""
    model, tokenizer = subject.model, subject.tokenizer
    context = min(context, model.config.max_position_embeddings)
    start = tokenizer.eos_token_id if tokenizer.bos_token_id is None else tokenizer.bos_token_id
    encoded = tokenizer(texts, add_special_tokens=False, split_special_tokens=True, verbose=False)[
        "input_ids"
    ]
    windows = [
        (doc, torch.tensor([start, *ids][at : at + context + 1]))
        for doc, ids in enumerate(encoded)
        for at in range(0, len(ids), context)
    ]
    bits, rows = np.zeros(len(texts)), max(1, _LOGITS_AT_ONCE // (context * model.config.vocab_size))
    for first in range(0, len(windows), rows):
        docs, tokens = zip(*windows[first : first + rows], strict=True)
        padded = torch.nn.utils.rnn.pad_sequence(list(tokens), True, -100).to(model.device)
        logits = model(padded[:, :-1].clamp(min=0)).logits.float()
        losses = functional.cross_entropy(logits.flatten(0, 1), padded[:, 1:].flatten(), reduction="none")
        np.add.at(bits, list(docs), losses.view(len(docs), -1).sum(1).cpu().numpy() / math.log(2))
    sizes = np.array([len(text.encode()) for text in texts])
    mean, n = float(bits.sum() / sizes.sum()), len(texts)
    return mean, float(
        np.sqrt(n / (n - 1) * ((bits - mean * sizes) ** 2).sum()) / sizes.sum()
    ) if n > 1 else None
