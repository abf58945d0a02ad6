"""Comparing an export, in its own runtime, with the checkpoint that it was made from."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch

from elmod_assets.export.runtimes.source import Loaded, Source
from elmod_assets.model.weights import load_network

# By the weights' bits: how far the logits may be off at any position, as a share of their spread there.
TOLERANCE = {16: 0.05, 8: 0.15}
MAX_COST = 0.01  # in bits per byte, as a share of the checkpoint's
_SAMPLES = (
    "Größere Äpfel kosten in Köln 1.234,56 €, „süße“ bloß 10³ Cent. Wir gehen's an: 2027!",
    "Grüße 🙂👩‍🔬🇩🇪 und 日本語, İstanbul, e\u0301 und Ærø",
    "def mittel(werte):\n\tif not werte:  # leer\r\n        return None\n\n\n    return "
    "sum(werte)/len(werte)",
)
_WINDOW = 512  # the most tokens of a text that are compared


@dataclass(frozen=True)
class Expected:
    """A text with the checkpoint's token ids and logits for it."""

    text: str
    ids: list[int]
    logits: np.ndarray
    held_out: bool


def _truncated(source: Source, text: str) -> tuple[str, list[int]]:
    """Returns a beginning of the text that fits into the window, and its token ids."""
    room = min(_WINDOW, source.shape.context)
    while len(ids := source.tokenizer.encode(text)) > room:
        text = text[: len(text) * room // len(ids) - 1]
    return text, ids


def _expectations(source: Source, held_out: list[str]) -> list[Expected]:
    """Runs the checkpoint on the samples and then on the held-out texts."""
    network = load_network(source.weights, source.shape)
    found = []
    for number, whole in enumerate((*_SAMPLES, *held_out)):
        text, ids = _truncated(source, whole)
        with torch.inference_mode():
            logits = network(torch.tensor([ids], device=network.lm_head.weight.device))[0]
        found.append(Expected(text, ids, logits.cpu().numpy(), held_out=number >= len(_SAMPLES)))
    return found


def _summed_loss(logits: np.ndarray, ids: list[int]) -> float:
    targets = torch.tensor(ids[1:], dtype=torch.long)
    return torch.nn.functional.cross_entropy(torch.from_numpy(logits[:-1]), targets, reduction="sum").item()


def _compare(model: Loaded, expected: list[Expected]) -> dict[str, Any]:
    """Returns the model's figures, or its `problem` if it is too far from the checkpoint."""
    has_held_out = any(case.held_out for case in expected)
    errors = []
    checkpoint_loss = export_loss = 0.0
    for case in expected:
        ids, logits = model.read(case.text)
        if ids != case.ids:
            kind = "a held-out text" if case.held_out else repr(case.text[:20])
            return {"problem": f"gives other token ids than the checkpoint's tokenizer for {kind}"}
        errors.append(((logits - case.logits).std(axis=1) / case.logits.std(axis=1)).max())
        if case.held_out or not has_held_out:
            checkpoint_loss += _summed_loss(case.logits, ids)
            export_loss += _summed_loss(logits, ids)
    error = float(np.max(errors))
    cost = export_loss / checkpoint_loss - 1
    limit = TOLERANCE[model.bits]
    # Both tests are negated, so that NaN fails them.
    if not error <= limit:
        return {
            "problem": f"has logits that are off by {error:.3f} of their spread, where {limit} is allowed"
        }
    if not cost < MAX_COST:
        return {"problem": f"costs {cost:.1%} in bits per byte, where under {MAX_COST:.0%} is allowed"}
    return {"logit_error": error, "bits_per_byte_cost": cost, "tokens_per_second": model.tokens_per_second()}


def _runtime(kind: str) -> ModuleType:
    return import_module(f"elmod_assets.export.runtimes.{kind}")


def check(kind: str, source: Source, folder: Path, held_out: list[str]) -> list[dict[str, Any]]:
    """Returns a row for each model in the folder, with its figures or its `problem`."""
    expected = _expectations(source, held_out)
    return [
        {"file": model.file.name, "bits": model.bits, "bytes": model.bytes} | _compare(model, expected)
        for model in _runtime(kind).loaded(source, folder)
    ]


def write(kind: str, source: Source, folder: Path) -> None:
    _runtime(kind).write(source, folder)
