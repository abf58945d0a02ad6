"""All that a training process is told. It travels as one JSON file."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from elmod_assets.model.schedule import Schedule
from elmod_assets.model.shape import Shape
from elmod_assets.model.stream import Steps, Stream

# In the plan's folder:
METRICS, FAILURE, WEIGHTS, STATE = "metrics.jsonl", "failure.txt", "model.safetensors", "state"
PROGRESS = "progress.json"  # in a checkpoint


@dataclass(frozen=True)
class Plan:
    folder: str
    shape: Shape
    schedule: Schedule
    stream: Stream
    steps: Steps
    pad_id: int
    seed: int
    weight_decay: float
    clip_norm: float
    start_from: str | None = None  # a checkpoint of an earlier phase
    first_weights: str | None = None  # to fine-tune, with a fresh optimizer
    targets: Stream | None = None  # the same tokens, with padding for those that are not to be learnt
    steps_before: int = 0
    tokens_before: int = 0
    micro_sequences: int = 4
    checkpoint_steps: int = 1000
    keep_checkpoints: int = 2
    shard_over: int | None = None
    compile: bool | None = None
    checkpoint_activations: bool = False
    peak_tflops: float = 989
    tensorboard: str | None = None  # a folder

    def write(self) -> Path:
        path = Path(self.folder, "plan.json")
        path.write_text(json.dumps(asdict(self)), encoding="utf-8")
        return path

    @classmethod
    def read(cls, path: Path) -> Self:
        fields = json.loads(path.read_bytes())
        parts = {"shape": Shape, "schedule": Schedule, "stream": Stream, "targets": Stream, "steps": Steps}
        return cls(**fields | {name: fields[name] and kind(**fields[name]) for name, kind in parts.items()})
