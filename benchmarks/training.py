"""Training tokens/s of ELMOD's trainer beside Transformers' Trainer, on the same model and batch.

    python -m benchmarks.training [PRESET] [--vocab N] [--batch N] [--micro N] [--steps N]
        [--optimizer adamw|muon] [--compile] [--fp8] [--only ours|theirs]

On one H100: `python -m benchmarks.training 2.7b --vocab 65024 --batch 64 --micro 4 --steps 6 --compile`.
Under `torchrun`, `--only ours` measures the path with FSDP.
"""

import argparse
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch

from benchmarks import plans
from elmod_assets.model.plan import Plan
from elmod_assets.model.portable import starcoder2_config
from elmod_assets.model.schedule import Schedule
from elmod_assets.model.shape import Shape
from elmod_assets.model.stream import Steps
from elmod_assets.recipe.learning import Model

WARM_UP = 2  # steps that are not counted


def ours(shape: Shape, tokens: np.ndarray, options: argparse.Namespace, folder: Path) -> float:
    plan = Plan(
        str(folder),
        shape,
        Schedule("cosine", 1e-3, 1, 0, options.batch, 0, len(tokens), None),
        plans.stream_of(tokens, folder),
        Steps(0, len(tokens), options.batch, shape.context),
        plans.PAD_ID,
        seed=0,
        weight_decay=0.1,
        clip_norm=1.0,
        optimizer=options.optimizer,
        fp8=options.fp8,
        micro_sequences=options.micro,
        compile=options.compile,
    )
    return statistics.median(row["tokens_per_second"] for row in plans.run(plan)[0][WARM_UP:])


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
            if torch.cuda.is_available():
                torch.cuda.synchronize()
            moments.append(time.perf_counter())

    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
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
    for name in ("compile", "fp8"):
        parser.add_argument(f"--{name}", action="store_true")
    parser.add_argument("--optimizer", choices=["adamw", "muon"], default="adamw")
    parser.add_argument("--only", choices=["ours", "theirs"])
    options = parser.parse_args()
    shape = Shape(options.vocab, **Model(preset=options.preset).model_dump(exclude={"preset"}))
    tokens = np.random.default_rng(0).integers(
        4, options.vocab, options.steps * options.batch * shape.context + 1
    )
    for trainer in (theirs, ours):
        if options.only in (None, trainer.__name__):
            # A process for each, so that neither finds the other's memory in use.
            with (
                tempfile.TemporaryDirectory() as folder,
                ProcessPoolExecutor(1, get_context("spawn")) as process,
            ):
                speed = process.submit(trainer, shape, tokens, options, Path(folder)).result()
            print(f"{trainer.__name__}: {speed:,.0f} tokens/s")


if __name__ == "__main__":
    main()
