"""Bits per byte: how well a model predicts held-out text, whatever its tokenizer."""

import math
from itertools import batched

import numpy as np
import torch
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from elmod_assets.evaluate.models import Subject
from elmod_assets.model.loss import IGNORED

_LOGITS_AT_ONCE = 1 << 26


@torch.inference_mode()
def _bits_by_document(subject: Subject, texts: list[str], context: int) -> np.ndarray:
    """Returns the bits that the model needs for each text, read by itself in windows that do not overlap."""
    model = subject.model
    tokenizer = subject.tokenizer
    context = min(context, model.config.max_position_embeddings)
    start = tokenizer.eos_token_id if tokenizer.bos_token_id is None else tokenizer.bos_token_id
    encoded = tokenizer(texts, add_special_tokens=False, split_special_tokens=True, verbose=False)
    windows = [
        (document, torch.tensor([start, *ids][at : at + context + 1]))
        for document, ids in enumerate(encoded["input_ids"])
        for at in range(0, len(ids), context)
    ]
    bits = np.zeros(len(texts))
    batch_size = max(1, _LOGITS_AT_ONCE // (context * model.config.vocab_size))
    for batch in batched(windows, batch_size, strict=False):
        documents, tokens = zip(*batch, strict=True)
        padded = pad_sequence(list(tokens), batch_first=True, padding_value=IGNORED).to(model.device)
        logits = model(padded[:, :-1].clamp(min=0)).logits.float()
        losses = functional.cross_entropy(logits.flatten(0, 1), padded[:, 1:].flatten(), reduction="none")
        np.add.at(bits, list(documents), losses.view(len(batch), -1).sum(1).cpu().numpy() / math.log(2))
    return bits


def bits_per_byte(subject: Subject, texts: list[str], context: int) -> tuple[float, float | None]:
    """Returns the bits per byte, and their standard error over the texts, which is None for one text."""
    bits = _bits_by_document(subject, texts, context)
    sizes = np.array([len(text.encode()) for text in texts])
    mean = float(bits.sum() / sizes.sum())
    count = len(texts)
    if count < 2:
        return mean, None
    squared_residuals = ((bits - mean * sizes) ** 2).sum()
    return mean, float(np.sqrt(count / (count - 1) * squared_residuals) / sizes.sum())
