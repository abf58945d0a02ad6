"""Training tokens/s of ELMOD's trainer beside Transformers' Trainer, on the same model and batch.

    python -m benchmarks.training [PRESET] [--vocab N] [--batch N] [--micro N] [--steps N]
        [--compile] [--alone]

On one H100: `python -m benchmarks.training 2.7b --vocab 65024 --batch 64 --micro 4 --compile --alone`.
"""

import argparse
import json
import statistics
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch

from elmod_assets.model.parallel import World
from elmod_assets.model.plan import METRICS, Plan
from elmod_assets.model.portable import starcoder2_config
from elmod_assets.model.schedule import Schedule
from elmod_assets.model.shape import Shape
from elmod_assets.model.stream import ENTRY, Steps, Stream
from elmod_assets.model.train import train
from elmod_assets.recipe.learning import Model

WARM_UP = 3  # steps that are not counted


def ours(shape: Shape, tokens: np.ndarray, options: argparse.Namespace, folder: Path) -> float:
    tokens.astype("<u2").tofile(folder / "tokens.bin")
    np.save(folder / "order.npy", np.array([(0, 0, 0, len(tokens))], ENTRY))
    (folder / "files.json").write_text('["tokens.bin"]')
    stream = Stream(str(folder / "order.npy"), str(folder / "files.json"), str(folder))
    schedule = Schedule("cosine", 1e-3, 1, 0, options.batch, 0, len(tokens), None)
    steps = Steps(0, len(tokens), options.batch, shape.context)
    plan = Plan(
        str(folder),
        shape,
        schedule,
        stream,
        steps,
        1,
        0,
        0.1,
        1.0,
        micro_sequences=options.micro,
        compile=options.compile,
    )
    train(plan, World.join())
    rows = [json.loads(line) for line in (folder / METRICS).read_text().splitlines()]
    return statistics.median(row["tokens_per_second"] for row in rows[WARM_UP:])


def theirs(shape: Shape, tokens: np.ndarray, options: argparse.Namespace, folder: Path) -> float:
    """In its own favour: no biases, no cache, fused AdamW, and nothing logged or saved."""
    from transformers import (
        Starcoder2Config,
        Starcoder2ForCausalLM,
        Trainer,
        TrainerCallback,
        TrainingArguments,
    )

    moments: list[float] = []

    class Clock(TrainerCallback):
        def on_step_end(self, *_: object, **__: object) -> None:
            moments.append(time.perf_counter())

    model = Starcoder2ForCausalLM(
        Starcoder2Config(**starcoder2_config(shape, 0, 0) | {"use_bias": False, "use_cache": False})
    )
    rows = torch.from_numpy(tokens[:-1]).view(-1, shape.context)
    arguments = TrainingArguments(
        folder,
        per_device_train_batch_size=options.micro,
        gradient_accumulation_steps=options.batch // options.micro,
        max_steps=options.steps,
        optim="adamw_torch_fused",
        bf16=torch.cuda.is_available(),
        torch_compile=options.compile,
        save_strategy="no",
        logging_strategy="no",
        report_to="none",
        disable_tqdm=True,
        dataloader_pin_memory=False,
    )
    Trainer(
        model,
        arguments,
        train_dataset=[{"input_ids": row, "labels": row} for row in rows],
        callbacks=[Clock()],
    ).train()
    return (
        options.batch * shape.context / statistics.median(b - a for a, b in pairwise(moments[WARM_UP - 1 :]))
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("preset", nargs="?", default="small")
    for name, default in {"vocab": 16_000, "batch": 8, "micro": 8, "steps": 15}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    for name in ("compile", "alone"):
        parser.add_argument(f"--{name}", action="store_true")
    options = parser.parse_args()
    shape = Shape(options.vocab, **Model(preset=options.preset).model_dump(exclude={"preset"}))
    tokens = np.random.default_rng(0).integers(
        4, options.vocab, options.steps * options.batch * shape.context + 1
    )
    # Theirs first, since ours changes how the process keeps its memory.
    for trainer in (ours,) if options.alone else (theirs, ours):
        with tempfile.TemporaryDirectory() as folder:
            print(f"{trainer.__name__}: {trainer(shape, tokens, options, Path(folder)):,.0f} tokens/s")


if __name__ == "__main__":
    main()
