"""Muon against AdamW: the tokens and the time that each needs to reach the same held-out loss.

    python -m benchmarks.optimizers TEXT.jsonl.gz... [--preset small] [--rates A B C] [--seeds N] [--jobs N]
        [--vocab N] [--tokens N] [--batch N]

Each run sees its text once, and its learning rate falls to zero over the last fifth. The target is AdamW's
loss at its best rate. Muon then gets shorter runs at its own, and the share of the tokens that meets the
target is interpolated. Tokens/s come from one run of each alone.
"""

import argparse
import gzip
import json
import random
import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks import plans
from elmod_assets.model.plan import ADAMW, MUON, Plan
from elmod_assets.model.schedule import Schedule
from elmod_assets.model.shape import Shape
from elmod_assets.model.stream import Steps
from elmod_assets.recipe.learning import Model, Tokenizer
from elmod_assets.tokens import bpe

HELD_OUT_SHARE, SHORTER = 0.02, (0.4, 0.55, 0.75)


def tokenized(paths: list[Path], vocabulary: int) -> tuple[np.ndarray, np.ndarray]:
    """The tokens to train on, and those of the held-out documents."""
    texts = [
        json.loads(line)["text"] for path in paths for line in gzip.decompress(path.read_bytes()).splitlines()
    ]
    random.Random(0).shuffle(texts)
    cut = int(len(texts) * HELD_OUT_SHARE)
    tokenizer = bpe.train(texts[cut:], Tokenizer(vocab_size=vocabulary))
    documents = [[0, *found.ids] for found in tokenizer.encode_batch_fast(texts, add_special_tokens=False)]
    return np.concatenate(documents[cut:]), np.concatenate(documents[:cut])


def variant(full: Plan, optimizer: str, rate: float, seed: int, share: float = 1) -> Plan:
    steps = replace(full.steps, tokens=int(full.steps.tokens * share))
    total = steps.count * full.tokens_per_step
    schedule = Schedule("power", rate, rate, 0, 1, total // 10, total, anneal_from=int(0.8 * total))
    return replace(full, steps=steps, schedule=schedule, optimizer=optimizer, seed=seed)


def compare(full: Plan, options: argparse.Namespace, pool: ProcessPoolExecutor) -> None:
    def mean_losses(settings: list[tuple[str, float, float]]) -> list[float]:
        runs = [
            [pool.submit(plans.run, variant(full, kind, rate, seed, share)) for seed in range(options.seeds)]
            for kind, rate, share in settings
        ]
        losses = [[run.result()[1]["text"] for run in seeds] for seeds in runs]
        for (kind, rate, share), own in zip(settings, losses, strict=True):
            print(
                f"{kind}, rate {rate}, {share:.0%} of the tokens:",
                *(f"{loss:.4f}" for loss in own),
                flush=True,
            )
        return [statistics.mean(own) for own in losses]

    (target, adamw_rate), (lowest, muon_rate) = (
        min(zip(mean_losses([(kind, rate, 1) for rate in options.rates]), options.rates, strict=True))
        for kind in (ADAMW, MUON)
    )
    losses = [*mean_losses([(MUON, muon_rate, share) for share in SHORTER]), lowest]
    share = np.interp(target, losses[::-1], [*SHORTER, 1][::-1], left=np.nan, right=np.nan)
    for kind, rate, needed in ((ADAMW, adamw_rate, 1), (MUON, muon_rate, share)):
        rows, _ = pool.submit(plans.run, variant(full, kind, rate, 0, 0.15)).result()
        speed = statistics.median(row["tokens_per_second"] for row in rows)
        tokens = needed * full.steps.tokens
        print(f"{kind} reaches {target:.4f} with {tokens:,.0f} tokens in {tokens / speed:.1f} s")


def full_plan(options: argparse.Namespace, folder: Path) -> Plan:
    training, held_out = tokenized(options.texts, options.vocab)
    training = training[: options.tokens]
    shape = Shape(options.vocab, **Model(preset=options.preset).model_dump(exclude={"preset"}))
    return Plan(
        str(folder),
        shape,
        Schedule("power", 0, 0, 0, 0, 0, 0, None),
        plans.stream_of(np.concatenate([training, held_out]), folder),
        Steps(0, len(training), options.batch, shape.context),
        plans.PAD_ID,
        seed=0,
        weight_decay=0.1,
        clip_norm=1.0,
        held_out={"text": (len(training), len(held_out))},
        micro_sequences=options.batch,
        compile=False,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texts", nargs="+", type=Path)
    parser.add_argument("--preset", default="small")
    parser.add_argument("--rates", nargs="+", type=float, default=[0.002, 0.004, 0.008])
    for name, default in {"vocab": 8192, "tokens": None, "batch": 16, "seeds": 3, "jobs": 1}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(options.jobs, get_context("spawn")) as pool,
    ):
        compare(full_plan(options, Path(folder)), options, pool)


if __name__ == "__main__":
    main()
